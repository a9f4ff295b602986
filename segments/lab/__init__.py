"""Teaching: the demo, scenarios, damage on demand."""
