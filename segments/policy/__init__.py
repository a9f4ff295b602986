"""Kafka's decisions, as pure functions that return their reasons."""
