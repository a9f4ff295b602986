"""The Django app and the command line."""

__version__ = "1.0.0"
