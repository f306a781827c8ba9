"""Any LLM client, with any LLM provider."""
