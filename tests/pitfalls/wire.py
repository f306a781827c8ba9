"""Both ends of one exchange: what the provider got, and what the client got."""

from tests.support.answers import Answer
from tests.support.raw import events

HISTORY_FIELDS = {"responses": "input", "gemini": "contents"}


def history_field(dialect):
    return HISTORY_FIELDS.get(dialect, "messages")


class Wire:
    def __init__(self, client, provider, log):
        self.client, self.provider, self._log = client, provider, log
        self._exchanges = 0

    def post(self, dialect, model, *replies, stream=False, **fields):
        self.provider.script(*replies)
        response = self.client.post(dialect, model, stream=stream, **fields)
        self.wait()
        return response

    def wait(self):
        """For one more exchange to be logged, so that no later test sees its line."""
        self._exchanges += 1
        self._log.wait_for(" -> ", self._exchanges)

    def answer(self, dialect, model, *replies, **fields):
        response = self.post(dialect, model, *replies, **fields)
        assert response.status_code == 200, response.text
        return response.json()

    def events(self, dialect, model, reply, **fields):
        response = self.post(dialect, model, reply, stream=True, **fields)
        assert response.status_code == 200, response.text
        return events(response)

    def sent(self, dialect, model, **fields):
        """The body that the provider gets for this request."""
        self.answer(dialect, model, Answer("Done."), **fields)
        return self.upstream.json

    @property
    def upstream(self):
        return self.provider.requests[-1]

    @property
    def logged(self):
        return self._log.lines(" -> ")[-1]
