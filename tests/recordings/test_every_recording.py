"""Every file in recordings/ is a regression test. docs/recordings.md says what is expected of it."""

import json
import re
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict

import pytest
from mitmproxy.io import read_flows_from_paths

from llm_projector import transcript
from llm_projector.recording import exchanges, har
from llm_projector.recording.casting import numbered_model
from tests.recordings.rig import RECORDINGS, replaying_proxy
from tests.support import DIALECTS
from tests.support.raw import RawClient

FILES = sorted(RECORDINGS.glob("**/*.har"))
RECORDED = [
    (f"{path.stem}-{place}", exchange)
    for path in FILES
    for place, exchange in enumerate(exchanges.load(path).exchanges, 1)
]
every_exchange = pytest.mark.parametrize(
    ("model", "exchange"),
    [pytest.param(numbered_model(number), exchange, id=name) for number, (name, exchange) in enumerate(RECORDED, 1)],
)


@pytest.fixture(scope="module")
def replay():
    with replaying_proxy(*FILES) as proxy:
        yield proxy
        assert "Traceback" not in proxy.log.text


@pytest.fixture(scope="module")
def listener(replay):
    from tests.recordings.listening import Listener  # imports the SDKs, which takes seconds

    with Listener(replay) as listener:
        yield listener


def meaning(status, body, dialect):
    """What an answer says, without what differs from run to run: new ids, the count of events, an error's wording."""
    text = "\n".join(transcript.answer(body, dialect, status)[1:] if status == 200 else [])
    return status, re.sub(r"lp[0-9a-f]{20}|(?<=ERROR ).*", "", text, flags=re.DOTALL)


@every_exchange
def test_the_recorded_client_gets_what_it_got_then(replay, model, exchange):
    entry, report = exchange.client, exchange.client.ours.get("report", {})
    body = json.loads(entry.request.data)
    continues = body.pop("previous_response_id", None)  # the proxy that held the earlier turns is gone
    body |= {"model": model} if "model" in body else {}
    path = re.sub(r"/models/[^:]+:", f"/models/{model}:", entry.path)
    log = replay.log.from_now()

    with RawClient(replay) as client:
        got = client.http.post(f"https://{entry.host}{path}", json=body)

    [line] = log.wait_for(f"{model} -> ")
    assert "no_recorded_answer" not in line
    if "expect" in entry.ours or report.get("outcome") == "cancelled":  # what it got then was wrong, or was not all
        return
    expected = meaning(entry.status, entry.response.data, exchange.dialect)
    assert meaning(got.status_code, got.content, exchange.dialect) == expected
    assert f" {report.get('outcome', '')}" in line
    assert continues or all(repair in line for repair in report.get("repairs", ()))


@every_exchange
def test_all_five_sdks_hear_the_same(listener, model, exchange):
    ways = [(dialect, stream) for dialect in DIALECTS for stream in (True, False)]
    # Attempts are played in turn, so only an exchange that has just one can be played for all at once.
    with ThreadPoolExecutor(len(ways) if len(exchange.takes) == 1 else 1) as pool:
        heard = dict(zip(ways, pool.map(lambda way: listener.hear(model, *way), ways), strict=True))

    first = heard[exchange.dialect, True]
    assert heard == dict.fromkeys(ways, first)
    expected = exchange.client.ours.get("expect") or recorded_outcome(exchange.client.ours.get("report"))
    assert {key: json.loads(json.dumps(asdict(first)[key])) for key in expected} == expected


def recorded_outcome(report):
    if not report or report["outcome"] == "cancelled":
        return {}
    usage = report["outcome"] != "failed" and report["usage"]
    return {"finish": report["outcome"]} | (
        {"usage": [usage["input"], usage["output"]]} if usage and usage["input"] else {}
    )


@pytest.mark.parametrize("path", FILES, ids=lambda path: path.stem)
def test_mitmproxy_reads_it(path):
    """With the reader behind `mitmweb -r`."""
    flows = read_flows_from_paths([str(path)])
    assert [(flow.request.url, flow.response.status_code) for flow in flows] == [
        (entry.url, entry.status) for entry in har.read(path).entries
    ]
