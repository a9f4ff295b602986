"""A broker's next start, foretold from its files."""
