"""A loopback server that plays the recorded providers, resets and stalls included."""

import asyncio
import socket
from collections import Counter
from contextlib import closing, suppress

import h11

from llm_projector.exchange.messages import TRANSPORT_HEADERS, Reply, json_reply
from llm_projector.model.failure import Failure
from llm_projector.recording.cue import Cue
from llm_projector.recording.exchanges import Recorded, Speaker, Take, conversation_in

_READ_BYTES = 256 * 1024
_MOST_LISTED = 8


class Player:
    def __init__(self, exchanges: list[Recorded]) -> None:
        self.exchanges = exchanges
        self._listener = socket.create_server(("127.0.0.1", 0))
        self.address: tuple[str, int] = self._listener.getsockname()
        self._speakers = [take.speaker for exchange in exchanges for take in exchange.takes]
        # Refusals that the proxy got past by asking for less. They say nothing about any other request.
        self._retried = {take for exchange in exchanges for take in exchange.takes[:-1] if take.entry.status == 400}
        self._times_played: Counter[Take] = Counter()

    def base_url(self, speaker: Speaker, number: int | None) -> str:
        """With the number of an exchange, requests there are answered from it alone, whatever they ask."""
        return "http://{}:{}/{}/{}/v1".format(*self.address, self._speakers.index(speaker), number or 0)

    async def play(self) -> None:
        """Until it is cancelled."""
        with closing(await asyncio.start_server(self._serve, sock=self._listener)):
            await asyncio.Future()

    def _choose(self, path: str, body: bytes) -> Take:
        """The closest take, and among equals the next in turn: a retry then gets what the retry got."""
        index, number = map(int, path.split("/")[1:3])
        speaker, readings = self._speakers[index], Cue.readings(conversation_in(path, body))
        takes = [take for exchange in self.exchanges for take in exchange.takes]
        cue = next((each for each in readings if any(take.answers(each) for take in takes)), readings[0])
        fitting = self.exchanges[number - 1].takes if number else [take for take in takes if take.answers(cue)]
        if not fitting:
            raise Failure(400, _no_match(readings, self.exchanges), "no_recorded_answer")
        if not (own := [take for take in fitting if take.speaker == speaker]):
            models = {each.model for each in self.exchanges if any(take in fitting for take in each.takes)}
            message = f"llm-projector replay has this prompt only for the model {' or '.join(sorted(models))}."
            raise Failure(503, message, "no_recorded_answer")  # which moves a route on to its next provider
        if refusal := next((take for take in own if take in self._retried and take.entry.request.data == body), None):
            return refusal
        own = [take for take in own if take not in self._retried] or own
        chosen = min(
            own, key=lambda take: (0 if number else min(map(cue.distance, take.cues)), self._times_played[take])
        )
        self._times_played[chosen] += 1
        return chosen

    async def _serve(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        connection = h11.Connection(h11.SERVER)
        with closing(writer), suppress(ConnectionError, h11.RemoteProtocolError):
            path, body = await _request(connection, reader)
            try:
                take = self._choose(path, body)
                reply, ending = (
                    Reply(take.entry.status, take.entry.response.headers, take.entry.response.data),
                    take.ending,
                )
            except Failure as failure:
                error = {"error": {"message": failure.message, "code": failure.code}}
                reply, ending = json_reply(failure.status, error), "complete"
            if reply.status >= 200:
                writer.write(_on_the_wire(connection, reply, whole=ending == "complete"))
                await writer.drain()
            if ending == "stall":
                await reader.read()


async def _request(connection: h11.Connection, reader: asyncio.StreamReader) -> tuple[str, bytes]:
    path, body = "", bytearray()
    while not isinstance(event := connection.next_event(), h11.EndOfMessage):
        if isinstance(event, h11.Request):
            path = event.target.decode()
        elif isinstance(event, h11.Data):
            body += event.data
        elif event is h11.NEED_DATA:
            connection.receive_data(await reader.read(_READ_BYTES))
        else:
            raise ConnectionAbortedError
    return path, bytes(body)


def _on_the_wire(connection: h11.Connection, reply: Reply, *, whole: bool) -> bytes:
    """In chunks, so that closing without the last one is a broken connection."""
    headers = [
        (name, value.strip())
        for name, value in reply.headers
        if name not in TRANSPORT_HEADERS and not name.startswith(":") and value.isascii() and value.isprintable()
    ]
    events: list[h11.Event] = [h11.Response(status_code=reply.status, headers=[*headers, ("connection", "close")])]
    events += [h11.Data(reply.body)] if reply.body else []
    events += [h11.EndOfMessage()] if whole else []
    return b"".join(connection.send(event) or b"" for event in events)


def _no_match(readings: list[Cue], exchanges: list[Recorded]) -> str:
    cue = " or ".join(dict.fromkeys(map(str, reversed(readings))))
    known = list(dict.fromkeys(str(exchange.cue) for exchange in exchanges))
    more = f"; and {len(known) - _MOST_LISTED} more" if len(known) > _MOST_LISTED else ""
    return f"llm-projector replay has no recorded answer to {cue}. It has: {'; '.join(known[:_MOST_LISTED])}{more}."
