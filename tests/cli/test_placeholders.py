"""An agent gets a placeholder key unless it has a login of its own."""

import pytest

from llm_projector.cli import keys

CHOSEN = '// mine\n{"security": {"auth": {"selectedType": "%s"}}}'


@pytest.mark.parametrize(
    ("agent", "file", "content", "all_is_routed", "gets_one"),
    [
        ("claude", ".claude/.credentials.json", '{"claudeAiOauth": {"accessToken": "made-up"}}', True, False),
        ("codex", ".codex/config.toml", 'cli_auth_credentials_store = "keyring"', True, False),
        ("codex", ".codex/config.toml", '# cli_auth_credentials_store = "keyring"', True, True),
        ("gemini", ".gemini/oauth_creds.json", "{}", False, True),
        ("gemini", ".gemini/settings.json", CHOSEN % "oauth-personal", False, False),
        ("gemini", ".gemini/settings.json", CHOSEN % "gemini-api-key", False, False),
        ("gemini", ".gemini/settings.json", CHOSEN % "gemini-api-key", True, True),
    ],
)
def test_a_login_is_found_where_the_agent_looks_for_it(tmp_path, agent, file, content, all_is_routed, gets_one):
    (tmp_path / file).parent.mkdir()
    (tmp_path / file).write_text(content)
    needed = keys.placeholders({"HOME": str(tmp_path)}, [agent], all_is_routed=all_is_routed)
    assert (f"{agent.replace('claude', 'anthropic').upper()}_API_KEY" in needed) == gets_one
