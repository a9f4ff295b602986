"""The kernel's clean loops."""
