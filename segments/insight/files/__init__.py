"""One file, as its page shows it."""
