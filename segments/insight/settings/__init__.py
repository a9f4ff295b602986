"""Each setting in force, with its source."""
