"""`python -m robust_backend.cli` is `robust-backend`."""

from robust_backend.cli.main import main

raise SystemExit(main())
