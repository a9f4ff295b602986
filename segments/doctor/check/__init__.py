"""One read-only pass that lists every problem. `run.check_site` is the way in."""
