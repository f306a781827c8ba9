"""`llm-projector check`."""

from importlib import metadata

import pytest

from tests.support import DIALECTS, PROVIDER_KEY
from tests.support.answers import Answer, Call
from tests.support.provider import HANG, Reply
from tests.support.proxy import free_port, provider_table, route_table

CONFIG = """# Café
[providers.local]
dialect = ["chat", "messages"]
base_url = "http://127.0.0.1:8081/v1?token=in-the-query"
api_key_env = "LOCAL_KEY"
headers = { x-token = "in-a-header" }

[[routes]]
model = "modèle-*"
to = ["local/élan", "ollama"]
idle_timeout = 7
"""


def refusal(status, message):
    return Reply.json({"error": {"message": message}}, status=status)


def test_version(command):
    assert command("--version").stdout == f"llm-projector {metadata.version('llm-projector')}\n"


@pytest.mark.parametrize(
    "saved",
    [CONFIG, "\N{BYTE ORDER MARK}" + CONFIG.replace("\n", " \t\r\n").replace('*"', '* "')],
    ids=["plain", "bom-crlf-trailing-spaces"],
)
def test_it_shows_where_a_model_goes_however_the_file_was_saved(command, saved):
    command.config.write_bytes(saved.encode())
    done = command("check", "--no-probe", "modèle-1", "other")
    lines = [line.strip() for line in done.stdout.splitlines()]
    assert "1. modèle-* -> local/élan, then ollama" in lines
    start = lines.index("from messages clients: route 1 (modèle-*) matches")
    assert lines[start + 1 : start + 4] == [
        "to local/élan, in messages, at http://127.0.0.1:8081/v1?...",
        "key: LOCAL_KEY",
        'settings: idle_timeout=7, headers={"x-token": "..."}',
    ]
    assert lines[start + 4].startswith("then ollama/modèle-1, in ")
    assert "no route matches" in lines[lines.index("other") + 1]
    assert done.returncode == 0


def test_a_providers_model_in_place_of_a_clients_gets_a_hint(command):
    command.config.write_text(CONFIG)
    assert "llm-projector check --to local/big" in command("check", "--no-probe", "local/big").stdout


def test_a_bad_configuration_is_one_line(command):
    command.config.write_text(CONFIG.replace("idle_timeout", "idle_timout"))
    done = command("check")
    [line] = done.stderr.splitlines()
    assert "did you mean idle_timeout?" in line
    assert done.returncode == 1


def test_each_dialect_passes_its_probe(command, provider):
    provider.always(Answer(Call("get_time", {"city": "Lisbon"})))
    done = command("check", *(f"{dialect}-m" for dialect in DIALECTS))
    assert [request.dialect for request in provider.requests] == list(DIALECTS)
    assert all(b"get_time" in request.body for request in provider.requests)
    assert done.stdout.count("made the tool call") == len(DIALECTS)
    assert done.returncode == 0


def test_each_fault_comes_with_what_to_fix(command, provider):
    replies = {
        "refused": (refusal(401, f"Wrong key {PROVIDER_KEY}"), "Set PROVIDER_KEY"),
        "path": (Reply(b"<h1>Not Found</h1>", status=404, content_type="text/html"), "providers.path.base_url"),
        "dialect": (Reply(b"<html>Welcome</html>", content_type="text/html"), "providers.dialect.dialect"),
        "name": (refusal(404, "The model does not exist"), "a model called m"),
        "talker": (Answer("It is noon."), "a model that calls tools"),
        "silent": (Reply(before=[HANG]), "--timeout"),
    }
    others = {
        "keyless": (provider_table("keyless", "chat", provider.url, 'api_key_env = "UNSET"'), "Set UNSET"),
        "closed": (provider_table("closed", "chat", f"http://127.0.0.1:{free_port()}"), "providers.closed.base_url"),
        "private": (provider_table("private", "chat", provider.tls_url), "SSL_CERT_FILE"),
    }
    tables = [provider_table(name, "chat", provider.url) for name in replies] + [table for table, _ in others.values()]
    routes = [route_table(name, f"{name}/m") for name in replies | others] + [route_table("any-*", "talker")]
    command.config.write_text("".join(tables + routes))
    provider.script(*(reply for reply, _ in replies.values()))

    done = command("check", "--timeout", 2)
    for name, (_, advice) in (replies | others).items():
        assert advice in done.stdout.partition(f"FAILED  {name}/m: ")[2].splitlines()[1], done.stdout
    assert "skipped talker" in done.stdout
    assert PROVIDER_KEY not in done.stdout + done.stderr
    assert done.returncode == 1
