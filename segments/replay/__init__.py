"""State that follows from batches in order."""
