"""Ollama and llama-server on loopback, with SmolLM2-135M-Instruct. `make test-live` installs all three."""

import contextlib
import os
import subprocess

import httpx

from tests.support.proxy import ROOT, eventually, free_port, provider_table, route_table

HOME = ROOT / "build" / "live"
MODEL = "smollm2"
MOST_TOKENS = 10
# The dialects that each server speaks.
SPOKEN = {"ollama": ("ollama", "chat", "responses", "messages"), "llama-server": ("chat", "responses", "messages")}


@contextlib.contextmanager
def _running(command, environment, health_url):
    def is_up():
        assert process.poll() is None, f"{command[0]} exited: see {log.name}"
        with contextlib.suppress(httpx.TransportError):
            return httpx.get(health_url, trust_env=False).is_success

    with (HOME / f"{command[0].name}.log").open("wb") as log:
        process = subprocess.Popen(command, env=environment, stdout=log, stderr=log)
        try:
            eventually(is_up, lambda: f"{command[0]} did not start: see {log.name}", patience=120)
            yield
        finally:
            process.terminate()
            process.wait()


@contextlib.contextmanager
def ollama():
    """Yields its URL. Importing the model also leaves a GGUF file for llama-server."""
    program, url = HOME / "ollama" / "bin" / "ollama", f"http://127.0.0.1:{free_port()}"
    environment = {"PATH": os.environ["PATH"], "HOME": str(HOME), "OLLAMA_HOST": url, "OLLAMA_NO_CLOUD": "1"}
    with _running([program, "serve"], environment, url):
        if not _gguf():
            # One thread: with more, a busy machine makes them wait for each other.
            (HOME / "Modelfile").write_text("FROM ./model\nPARAMETER temperature 0\nPARAMETER num_thread 1\n")
            subprocess.run([program, "create", MODEL], cwd=HOME, env=environment, check=True, capture_output=True)
        yield url


@contextlib.contextmanager
def llama_server():
    if not _gguf():
        with ollama():
            pass
    port = free_port()
    command = [HOME / "llama" / "bin" / "llama-server", "--model", _gguf(), "--alias", MODEL, "--jinja"]
    command += ["--host", "127.0.0.1", "--port", str(port), "--ctx-size", "2048", "--temp", "0", "--threads", "1"]
    with _running(command, {"HOME": str(HOME)}, f"http://127.0.0.1:{port}/health"):
        yield f"http://127.0.0.1:{port}"


def _gguf():
    def is_gguf(path):
        with path.open("rb") as file:
            return file.read(4) == b"GGUF"

    return next(filter(is_gguf, HOME.glob(".ollama/models/blobs/*")), None)


SERVERS = {"ollama": ollama, "llama-server": llama_server}


def config(server, url):
    """The model `via-DIALECT` reaches the server in that dialect. Answers are capped, for it is prone to ramble."""
    fields = {
        "ollama": f"options.num_predict = {MOST_TOKENS}",
        "chat": f"temperature = 0, max_tokens = {MOST_TOKENS}",
        "responses": f"temperature = 0, max_output_tokens = {MOST_TOKENS}",
        "messages": "temperature = 0",
    }
    tables = []
    for dialect in SPOKEN[server]:
        settings = f"max_output_tokens = {MOST_TOKENS}\nextra_body = {{ {fields[dialect]} }}"
        tables.append(provider_table(f"local-{dialect}", dialect, url, settings))
        tables.append(route_table(f"via-{dialect}", f"local-{dialect}/{MODEL}"))
    return "".join(tables)
