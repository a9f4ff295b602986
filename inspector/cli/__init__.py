"""The command line. Only `serve` imports Django."""
