"""Where a request goes: configuration, built-in profiles and routes."""
