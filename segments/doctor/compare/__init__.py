"""Replicas side by side, and the digests that stand in for those on other hosts."""
