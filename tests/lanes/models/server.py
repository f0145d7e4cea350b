"""A loopback HTTP server that answers from a script."""

import json
from collections import deque
from dataclasses import dataclass, field

import h11
import trio

from lanes.models import Patience, Request, open_models
from oplog import History, Preamble, Prompt, ToolSpec

MODEL = "openai-chat/org/model"
PREAMBLE = Preamble(system="Be brief.", tools=(ToolSpec(name="read", description="Read", parameters={}),))
HELLO = History().then(Prompt(text="Hello"))
HASTY = Patience(attempts_max=3, first_wait_s=0.001)
DONE = b"data: [DONE]\n\n"


@dataclass
class Answer:
    pieces: list[bytes]
    status: int = 200
    headers: dict[str, str] = field(default_factory=lambda: {"content-type": "text/event-stream"})
    then: str = "end"
    """Or `drop` the connection, `hang`, or `ping` for ever."""


def event(chunk):
    return f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n".encode()


def delta(finish=None, **fields):
    return event({"choices": [{"delta": fields, "finish_reason": finish}]})


def says(text="Hi"):
    return Answer([delta(content=text), delta("stop"), DONE])


def refuses(status, body="", headers=None):
    return Answer([(body if isinstance(body, str) else json.dumps(body)).encode()], status, headers or {})


def request(history=HELLO, *, lane="lane", model=MODEL, **listeners):
    return Request(lane, model, PREAMBLE, history, **listeners)


async def ask(patience=HASTY, **options):
    async with open_models(patience) as models:
        return await models.reply(request(**options))


class Server:
    """Its last answer is repeated."""

    def __init__(self):
        self.host = ""
        self.answers = deque([says()])
        self.heads, self.bodies = [], []
        self.opened = 0
        self.closed = trio.Semaphore(0)

    def script(self, *answers):
        self.answers = deque(answers)

    def messages(self):
        return json.loads(self.bodies[-1])["messages"]

    async def serve(self, stream):
        self.opened += 1
        connection = h11.Connection(h11.SERVER)
        try:
            while await self._receive(connection, stream) and await self._answer(connection, stream):
                connection.start_next_cycle()
        except trio.BrokenResourceError:
            pass
        self.closed.release()

    async def _receive(self, connection, stream):
        body = b""
        while not isinstance(part := connection.next_event(), h11.EndOfMessage):
            if part is h11.NEED_DATA:
                connection.receive_data(await stream.receive_some())
            elif isinstance(part, h11.Request):
                self.heads.append(part)
            elif isinstance(part, h11.Data):
                body += part.data
            else:
                return False
        self.bodies.append(body)
        return True

    async def _answer(self, connection, stream):
        answer = self.answers.popleft() if len(self.answers) > 1 else self.answers[0]
        head = h11.Response(status_code=answer.status, headers=list(answer.headers.items()))
        # Each piece is an HTTP chunk, which the client hands on by itself however TCP groups them.
        parts = [head, *(h11.Data(piece) for piece in answer.pieces if piece)]
        await stream.send_all(b"".join(map(connection.send, parts)))
        while answer.then == "ping":
            await stream.send_all(connection.send(h11.Data(b": ping\n\n")))
            await trio.sleep(0.005)
        if answer.then == "hang":
            await stream.receive_some()
        if answer.then == "end":
            await stream.send_all(connection.send(h11.EndOfMessage()))
        return answer.then == "end"
