"""Carrying out and undoing a repair plan."""
