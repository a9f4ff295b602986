"""The kernel's search loops."""
