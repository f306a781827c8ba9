"""A proxy that prints and saves every flow, with bugs planted in it: what fails, and what may be seen."""

import json
from pathlib import Path

import pytest
from mitmproxy import io

from tests.faults.rig import ALL_SECRETS, ASKERS, HELLO, KEYS, configuration, early_frames, exchanged, heard
from tests.support import CLIENT_KEY, DIALECTS
from tests.support.answers import error_body, streamed
from tests.support.provider import Reply
from tests.support.proxy import Proxy, eventually, provider_table, route_table
from tests.support.raw import PROMPT, RawClient, request_body, url

URL_SECRET = "url-secret-2c81f5"


@pytest.fixture(scope="module")
def saved(tmp_path_factory):
    return tmp_path_factory.mktemp("watched") / "flows"


@pytest.fixture(scope="module")
def watched(running_provider, refusing_port, saved):
    nameless = provider_table("nameless", "chat", "https://provider.invalid") + route_table("nameless", "nameless")
    in_url = provider_table("in-url", "ollama", f"{running_provider.url}?code={URL_SECRET}", "")
    arguments = "-s", Path(__file__).with_name("sabotage.py"), "-w", saved, "--flow-detail", 2
    config = nameless + in_url + route_table("in-url", "in-url") + configuration(running_provider, refusing_port)
    with Proxy(config, *arguments, env=KEYS) as proxy:
        yield proxy
        assert "Traceback" not in proxy.log.text


def saved_flow(path, model):
    def find():
        with path.open("rb") as file:
            flows = list(io.FlowReader(file).stream())
        return next(((flow, flows) for flow in flows if flow.metadata.get("projector", {}).get("model") == model), None)

    return eventually(find, lambda: f"no flow for {model} was saved")


def test_a_name_that_does_not_resolve(watched):
    for asker in ASKERS:
        status, (error,) = exchanged(watched, asker, "nameless")
        assert status == 502
        assert "provider.invalid:443" in json.dumps(error)
        assert "not known" in json.dumps(error)


def test_a_bug_in_a_request_fails_that_exchange_and_sends_nothing(watched, provider):
    assert [exchanged(watched, asker, "chat-trip")[0] for asker in ASKERS] == [500] * len(ASKERS)
    assert not provider.requests
    watched.log.wait_for("has a bug: RuntimeError at sabotage.py")
    assert PROMPT not in watched.log.text


def test_a_bug_in_an_answer_fails_that_exchange_and_no_other(watched, provider):
    early, later = early_frames("chat")
    for asker in ASKERS:
        provider.script(streamed("chat", *early, 0.02, *later), HELLO)
        assert [heard(watched, asker, "chat-model").endings for _ in range(2)] == [["error"], ["success"]], asker


def test_every_attempt_shows_on_the_flow(watched, provider, saved):
    provider.script(Reply(status=503), HELLO)
    exchanged(watched, ASKERS[0], "then-gemini-shown")
    flow, flows = saved_flow(saved, "then-gemini-shown")
    legs = [each for each in flows if each.metadata.get("projector_leg", {}).get("client_flow") == flow.id]
    assert flow.metadata["projector"]["attempts"] == [
        "scripted-messages/then-gemini-shown:503",
        "scripted-gemini/spare:200",
    ]
    assert 503 in [leg.response.status_code for leg in legs]


def quoting_the_keys(request, *, in_stream):
    secrets = " ".join(value for name, value in request.headers.items() if name.endswith(("tion", "key", "token")))
    error, headers = error_body(request.dialect, 401, f"Bad key: {secrets}"), {"x-request-id": secrets}
    if not in_stream:
        return Reply.json(error, status=401, headers=headers, encoding="gzip")
    failed = {"type": "response.failed", "response": {"id": "resp_scripted", "status": "failed", "output": [], **error}}
    ending = failed if request.dialect == "responses" else error
    return streamed(request.dialect, *early_frames(request.dialect)[0], ending, headers=headers)


@pytest.mark.parametrize("in_stream", [False, True], ids=["http-error", "error-event"])
def test_no_key_reaches_the_client_the_log_or_a_saved_flow(watched, provider, saved, in_stream):
    provider.always(lambda request: quoting_the_keys(request, in_stream=in_stream))
    seen = {}
    with RawClient(watched) as client:
        for dialect, model in [*((each, f"{each}-model") for each in DIALECTS), ("messages", "two-keys")]:
            response = client.post(dialect, model, stream=True)
            assert "Bad key" in response.text
            seen |= {f"{model}: body": response.text, f"{model}: headers": str(response.headers.raw)}
        with client.websocket() as socket:
            seen["websocket"] = json.dumps(socket.turn("responses-model"))
        last = f"chat-last-{in_stream}"
        client.http.post(f"{url('gemini', last, True)}&key={CLIENT_KEY}", json=request_body("gemini", last, True))
    saved_flow(saved, last)
    seen |= {"log": watched.log.text, "saved flows": saved.read_bytes().decode("latin-1")}
    assert [place for place, text in seen.items() if any(key in text for key in (*ALL_SECRETS, CLIENT_KEY))] == []


def test_a_key_in_base_url_is_guarded_like_any_other(watched, provider, saved):
    provider.always(lambda request: Reply.json({"error": f"No access to {request.target}"}, status=401))
    with RawClient(watched) as client:
        refusal = client.post("chat", "in-url", stream=True).text
        saved_flow(saved, "in-url")
        assert client.post("chat", "in-url", stream=True, headers={"origin": "https://example.com"}).status_code == 403
    assert provider.request.target == f"/api/chat?code={URL_SECRET}"
    assert URL_SECRET not in refusal + watched.log.text + saved.read_bytes().decode("latin-1")


def test_a_websocket_turn_that_is_nested_too_deeply_is_refused(watched):
    with RawClient(watched) as client, client.websocket() as socket:
        assert socket.turn("responses-model", metadata=json.loads("[" * 300 + "]" * 300))[-1]["status"] == 400
