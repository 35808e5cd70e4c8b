"""`python -m robust_backend.cli` is `robust-backend`."""

from .main import main

raise SystemExit(main())
