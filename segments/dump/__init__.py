"""DumpLogSegments' text."""
