"""What a starting broker does with a partition's files."""
