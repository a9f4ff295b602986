"""The tabs of a file's page. Each turns an `OpenFile` into a page or its JSON."""
