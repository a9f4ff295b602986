"""One module a case, each with `run(bench)`, which yields rows of the table."""
