"""A read-only view of what is on disk."""
