"""Reading, searching, following and exporting a topic's records."""
