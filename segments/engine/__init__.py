"""The sandbox's storage engine."""
