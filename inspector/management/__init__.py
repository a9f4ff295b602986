"""Additions to `manage.py`."""
