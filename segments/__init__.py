"""Kafka's storage formats and rules. This library never imports Django; docs/architecture.md has its layers."""
