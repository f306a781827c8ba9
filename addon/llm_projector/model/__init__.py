"""The neutral conversation and answer that every dialect is read into and written from."""
