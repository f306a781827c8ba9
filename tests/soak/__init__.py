"""A long run under load. See `python -m tests.soak --help`."""
