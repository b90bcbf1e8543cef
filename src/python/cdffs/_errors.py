"""What cdffs raises and warns of, beside Python's own exceptions."""


class DamageError(OSError):
    """A file is not a sound CDF, or a view needs one that is not."""

    __module__ = "cdffs"


class ChangedError(OSError):
    """A file has changed since the dataset was opened. Open it again."""

    __module__ = "cdffs"


class DataWarning(UserWarning):
    """Something to know of a dataset. It never excuses a wrong value."""

    __module__ = "cdffs"
