"""Exchanges in HAR files: written without credentials, read back, and played as their provider."""
