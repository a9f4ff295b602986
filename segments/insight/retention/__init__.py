"""Why each segment is still here, and when it can go."""
