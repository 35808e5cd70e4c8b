"""The one family of exceptions that the package raises."""


class BackendError(Exception):
    """Something went wrong, and the message says what in one line."""


class InputError(BackendError, ValueError):
    """A file, a setting or an argument cannot be used."""
