"""What keys and values mean."""
