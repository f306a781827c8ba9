"""The routes of the fault tests, and ways to put one question to every pair at once."""

import itertools
from concurrent.futures import ThreadPoolExecutor

from tests.support import DIALECTS, PROVIDER_KEY
from tests.support.answers import Answer
from tests.support.hearing import frames_in, hear
from tests.support.offline import Client
from tests.support.proxy import dialect_config, provider_table, route_table
from tests.support.raw import PROMPT, RawClient

KEYS = {"FIRST_KEY": "first-key-93d1e7", "SECOND_KEY": "second-key-5a60c2"}
HEADER_SECRET = "header-secret-71be04"
ALL_SECRETS = [PROVIDER_KEY, *KEYS.values(), HEADER_SECRET]
HELLO = Answer("Hello there")
ASKERS = [*(Client(dialect, "stream") for dialect in DIALECTS), Client("responses", "websocket")]
JSON_ASKERS = [Client(dialect, "json") for dialect in DIALECTS]
_VARIANTS = {
    "impatient": "idle_timeout = 0.3\nfirst_byte_timeout = 0.5",
    "keepalive": "keepalive = 0.05",
    "json-keepalive": 'upstream = "json"\nkeepalive = 0.05',
}


def chain(model, *targets, settings=""):
    return f'[[routes]]\nmodel = "{model}"\nto = {list(targets)}\n{settings}\n'


def configuration(provider, refusing_port):
    """The models `refused-DIALECT` and `untrusted-DIALECT` cannot be reached; `then-DIALECT-*` falls back to it."""
    refusing_url = f"http://127.0.0.1:{refusing_port}"
    keyed = f'api_key_env = {list(KEYS)}\nheaders = {{ x-team-token = "{HEADER_SECRET}" }}'
    tables = [provider_table("two-keys", "chat", provider.url, keyed), route_table("two-keys", "two-keys")]
    for dialect in DIALECTS:
        for name, url in ((f"refused-{dialect}", refusing_url), (f"untrusted-{dialect}", provider.tls_url)):
            tables += [provider_table(name, dialect, url), route_table(name, name)]
        spare = f"scripted-{dialect}/spare"
        tables += [
            chain(f"refused-then-{dialect}", "refused-chat", spare),
            chain(f"slow-then-{dialect}", "scripted-messages", spare, settings="first_byte_timeout = 1"),
            chain(f"then-{dialect}-*", "scripted-messages", spare),
        ]
    return "".join([*tables, dialect_config(provider.url, _VARIANTS), route_table("*", "scripted-chat")])


def early_frames(upstream):
    """A stream up to the word `early`, and the rest of it."""
    frames = Answer("earlylater").frames(upstream)
    cut = next(count for count, frame in enumerate(frames, 1) if b"early" in frame)
    return frames[:cut], frames[cut:]


def on_every_pair(ask, askers=ASKERS):
    """Runs `ask(asker, upstream)` for all pairs at once, so that their waits overlap."""
    pairs = list(itertools.product(askers, DIALECTS))
    with ThreadPoolExecutor(len(pairs)) as pool:
        results = pool.map(lambda pair: ask(*pair), pairs)
        return {f"{asker} from {upstream}": result for (asker, upstream), result in zip(pairs, results, strict=True)}


def exchanged(proxy, asker, model):
    """The HTTP status, or on a WebSocket that of the error message, and the frames."""
    with RawClient(proxy) as client:
        if asker.mode == "websocket":
            with client.websocket() as socket:
                frames = socket.turn(model)
            return frames[-1].get("status", 200), frames
        response = client.post(asker.dialect, model, stream=asker.streams)
    return response.status_code, frames_in(asker, response.content) if response.is_success else [response.json()]


def heard(proxy, asker, model):
    return hear(asker.dialect, exchanged(proxy, asker, model)[1])


def complaint(proxy, sdks, asker, model):
    """What the vendor's SDK tells its user went wrong. A broken connection or a parse error is not caught."""
    import anthropic
    import ollama
    import openai
    from google import genai

    if asker.mode == "websocket":
        return exchanged(proxy, asker, model)[1][-1]["error"]["message"]
    try:
        if asker == Client("responses", "stream"):
            *_, last = sdks.openai.responses.create(model=model, input=PROMPT, stream=True)
            return last.response.error.message
        return f"success: {sdks.ask(asker.dialect, model, stream=asker.streams)}"
    except openai.APIConnectionError:
        raise
    except (openai.APIError, anthropic.APIStatusError, genai.errors.APIError, ollama.ResponseError) as error:
        return str(error)


def lacking(words, results):
    return {pair: result for pair, result in results.items() if words not in result}
