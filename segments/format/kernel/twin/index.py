"""The kernel's index loops."""
