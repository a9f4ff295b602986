"""The kernel's dump loops."""
