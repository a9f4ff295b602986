"""The kernel's produce loops."""
