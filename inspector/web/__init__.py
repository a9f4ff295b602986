"""What every page shares: options, safety, jobs, look-ups, tables and charts."""
