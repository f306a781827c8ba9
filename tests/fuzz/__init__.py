"""Coverage-guided fuzzing of every parser. See `python -m tests.fuzz --help`."""
