"""The kernel's check loops."""
