"""Writes the real files in recordings/, by recording Ollama and llama-server through the proxy.

python -m tests.live.capture
"""

import tempfile
from pathlib import Path

from tests.live import servers
from tests.recordings.rig import RECORDINGS, recording_proxy, relabelled
from tests.support.clients import Sdks

# The client's dialect, the server's, whether the client streams, and its prompt.
REQUESTS = {
    "ollama": [
        ("messages", "ollama", True, "What is the capital of France?"),
        ("gemini", "chat", True, "What is the capital of Japan?"),
        ("chat", "responses", True, "What is the capital of Italy?"),
        ("responses", "messages", True, "What is the capital of Spain?"),
    ],
    "llama-server": [
        ("ollama", "chat", True, "What is the capital of Germany?"),
        ("messages", "responses", True, "What is the capital of Egypt?"),
        ("gemini", "messages", True, "What is the capital of Greece?"),
        ("responses", "chat", False, "What is the capital of Portugal?"),
    ],
}
VERSIONS = {"ollama": "ollama/conda-meta/ollama-[0-9]*", "llama-server": "llama/conda-meta/llama.cpp-[0-9]*"}


def capture(server, path):
    with (
        servers.SERVERS[server]() as url,
        recording_proxy(path, servers.config(server, url)) as proxy,
        Sdks(proxy) as sdks,
    ):
        for client, spoken, stream, prompt in REQUESTS[server]:
            print(sdks.conversation(client, f"via-{spoken}", stream=stream, tools=()).say(prompt).text)


if __name__ == "__main__":
    for name, package in VERSIONS.items():
        version = " ".join(next(servers.HOME.glob(package)).name.split("-")[:2])
        with tempfile.TemporaryDirectory() as folder:
            capture(name, recorded := Path(folder, "recording.har"))
            comment = f"Real. SmolLM2-135M-Instruct on {version}, asked by the vendors' Python SDKs."
            relabelled(recorded, RECORDINGS / f"{name}.har", source="real", comment=comment)
