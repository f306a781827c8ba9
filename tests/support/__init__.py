"""The black-box rig: a real mitmdump between real clients and a scripted provider, all on loopback."""

DIALECTS = ("chat", "responses", "messages", "gemini", "ollama")
CLIENT_KEY = "client-key-4f1c9a"
PROVIDER_KEY = "provider-key-b72e05"
PATIENCE = 15  # seconds before a test gives up on something that should have happened at once
