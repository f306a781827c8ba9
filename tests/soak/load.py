"""Both ends of a soak. An exchange's number decides its pair, transport and fate, and is the whole of its answer."""

import asyncio
import collections
import json
import re
from dataclasses import dataclass
from random import Random
from urllib.parse import urlsplit

import aiohttp

from tests.soak.http2 import Http2Connection
from tests.support import DIALECTS, raw
from tests.support.answers import Answer, Call, error_body, streamed
from tests.support.hearing import frames_in, hear
from tests.support.offline import Client
from tests.support.provider import CLOSE, HANG, RESET, Reply

HANG_SECONDS = 120
FAULTS = ("reset", "close", "stall", "garbage", "503", "hang-up")
LINKS = ("plain", "tls", "http2")  # to the provider


@dataclass
class Plan:
    number: int
    client: Client
    upstream: str
    link: str
    transport: str
    fault: str | None

    @classmethod
    def of(cls, number):
        random = Random(number)
        transport = random.choices(["http1", "http2", "websocket"], [6, 3, 1])[0]
        fault = random.choice(FAULTS) if number % 10 == 0 else None
        client = Client(random.choice(DIALECTS), "stream" if fault or random.random() < 0.9 else "json")
        client = Client("responses", "websocket") if transport == "websocket" else client
        return cls(number, client, random.choice(DIALECTS), random.choice(LINKS), transport, fault)

    @property
    def model(self):
        return f"{self.upstream}-{self.link}-{'stalling' if self.fault == 'stall' else 'n'}{self.number}"

    @property
    def text(self):
        return f"<{self.number}>" * 40


def reply_to(request):
    plan = Plan.of(int(re.search(r"\d+$", request.model)[0]))
    answer = Answer(plan.text, Call(arguments={"number": plan.number}))
    if plan.fault == "503":
        return Reply.json(error_body(request.dialect, 503, "Busy"), status=503)
    if not request.stream:
        return answer.reply(request.dialect, False, before=[0.05])
    frames = answer.frames(request.dialect)
    cut = next(count for count, frame in enumerate(frames, 1) if b"<" in frame)
    faults = {"reset": [RESET], "close": [CLOSE], "stall": [HANG], "garbage": [b"data: {{\n\n"], "hang-up": [HANG]}
    return streamed(request.dialect, *frames[:cut], 0.2, *faults.get(plan.fault, frames[cut:]))


class Clients:
    """Use as an asynchronous context manager. `problems` lists each exchange that did not go as planned."""

    def __init__(self, proxy, streams):
        self.outcomes, self.problems = collections.Counter(), []
        self._proxy, self._streams, self._tls = proxy, streams, proxy.tls()

    async def __aenter__(self):
        self._http1 = aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0, ssl=self._tls))
        hosts = {dialect: urlsplit(raw.url(dialect, "", True)).hostname for dialect in DIALECTS}
        self._http2 = {dialect: await Http2Connection.open(self._proxy, host) for dialect, host in hosts.items()}
        return self

    async def __aexit__(self, *_):
        await self._http1.close()
        for connection in self._http2.values():
            connection.close()

    async def run(self, numbers):
        async def one_after_another():
            for number in numbers:
                await self._judge(Plan.of(number))

        await asyncio.gather(*(one_after_another() for _ in range(self._streams)))

    async def _judge(self, plan):
        ask = {"http1": self._over_http1, "http2": self._over_http2, "websocket": self._over_websocket}[plan.transport]
        try:
            outcome = _outcome(plan, await asyncio.wait_for(ask(plan), HANG_SECONDS))
        except TimeoutError:
            outcome = "hang"
        except Exception as error:
            outcome = repr(error)
        self.outcomes[outcome] += 1
        if outcome != {None: "whole", "hang-up": "hung up"}.get(plan.fault, "error"):
            self.problems.append(f"{outcome}: {plan}")

    async def _over_http1(self, plan):
        async with self._http1.post(**_request(plan), proxy=self._proxy.url) as response:
            if plan.fault == "hang-up":
                await response.content.readany()
                return response.close()
            return _frames(plan, response.status, await response.read())

    async def _over_http2(self, plan):
        connection = self._http2[plan.client.dialect]
        response = await connection.post(*_request(plan).values(), hang_up=plan.fault == "hang-up")
        return response and _frames(plan, *response)

    async def _over_websocket(self, plan):
        request, frames = _request(plan), []
        async with self._http1.ws_connect(request["url"], headers=request["headers"], proxy=self._proxy.url) as socket:
            await socket.send_json({"type": "response.create", **request["json"]})
            while not frames or frames[-1]["type"] not in (*raw.TERMINALS, "error"):
                frames.append(await socket.receive_json())
                if plan.fault == "hang-up":
                    return None
        return frames


def _request(plan):
    client, model = plan.client, plan.model
    return {"url": client.url(model), "json": client.body(model), "headers": raw.credentials(client.dialect)}


def _frames(plan, status, data):
    return frames_in(plan.client, data) if status == 200 else [json.loads(data)]


def _outcome(plan, frames):
    if frames is None:
        return "hung up"
    heard = hear(plan.client.dialect, frames)
    if not plan.text.startswith(heard.text):
        return "crossed"
    if heard.endings == ["error"]:
        return "error" if plan.fault else f"error: {str(frames[-2:])[-300:]}"
    whole = plan.text, [["get_weather", {"number": plan.number}]], ["success"]
    return "whole" if (heard.text, heard.calls, heard.endings) == whole else "partial"
