"""The tests use this loopback HTTP server, which answers from a script."""

import json
from collections import deque
from dataclasses import dataclass, field
from types import SimpleNamespace

import h11
import trio

from lanes.models import Request, RetryPolicy, open_models
from oplog import History, Preamble, Prompt, Settings, ToolSpec

MODEL = "openai-chat/org/model"
CLAUDE = "anthropic/claude-sonnet-4-5"
GPT = "openai/gpt-5"
MODELS = {"chat": MODEL, "messages": CLAUDE, "responses": GPT}
DEFAULTS = Settings()
PREAMBLE = Preamble(system="Be brief.", tools=(ToolSpec(name="read", description="Read", parameters={}),))
HELLO = History().then(Prompt(text="Hello"))
FAST_RETRIES = RetryPolicy(attempts_max=3, first_wait_s=0.001)
DONE = b"data: [DONE]\n\n"


@dataclass
class Answer:
    pieces: list
    """Each piece is bytes to send, or an async function to await before the next piece."""
    status: int = 200
    headers: dict[str, str] = field(default_factory=lambda: {"content-type": "text/event-stream"})
    then: str = "end"
    """After the pieces, the server will `end` the response, `drop` the connection, `hang`, or `ping` for ever."""


def event(chunk):
    return f"data: {json.dumps(chunk, ensure_ascii=False)}\n\n".encode(errors="backslashreplace")


def delta(finish=None, **fields):
    return event({"choices": [{"delta": fields, "finish_reason": finish}]})


def chat_reply(text="Hi"):
    return Answer([delta(content=text), delta("stop"), DONE])


def http_error(status, body="", headers=None):
    return Answer([(body if isinstance(body, str) else json.dumps(body)).encode()], status, headers or {})


def messages_start(**usage):
    return event({"type": "message_start", "message": {"usage": usage}})


def block(index, content, *deltas):
    start = event({"type": "content_block_start", "index": index, "content_block": content})
    return start + b"".join(
        event({"type": "content_block_delta", "index": index, "delta": one}) for one in deltas
    )


def messages_end(reason="end_turn", **usage):
    last = event({"type": "message_delta", "delta": {"stop_reason": reason}, "usage": usage})
    return last + event({"type": "message_stop"})


def item(kind, **fields):
    return event({"type": "response.output_item.done", "item": {"type": kind, **fields}})


def responses_end(status="completed", **response):
    return event({"type": f"response.{status}", "response": response})


def text_reply(protocol, *pieces):
    """Return an answer that streams the pieces of text in the given protocol."""
    if protocol == "messages":
        deltas = ({"type": "text_delta", "text": piece} for piece in pieces)
        return Answer([messages_start(), block(0, {"type": "text", "text": ""}, *deltas), messages_end()])
    if protocol == "responses":
        deltas = (event({"type": "response.output_text.delta", "delta": piece}) for piece in pieces)
        whole = item("message", role="assistant", content=[{"type": "output_text", "text": "".join(pieces)}])
        return Answer([*deltas, whole, responses_end()])
    return Answer([*(delta(content=piece) for piece in pieces), delta("stop"), DONE])


def request(history=HELLO, *, lane="lane", model=MODEL, preamble=PREAMBLE, **options):
    return Request(lane, model, preamble, history, **options)


async def ask(policy=FAST_RETRIES, settings=DEFAULTS, **options):
    async with open_models(settings, policy) as models:
        return await models.reply(request(**options))


async def ask_all(models, requests):
    outcomes = [None] * len(requests)

    async def reply(index):
        outcomes[index] = await models.reply(requests[index])

    async with trio.open_nursery() as nursery:
        for index in range(len(requests)):
            nursery.start_soon(reply, index)
    return outcomes


class RetryLog(list):
    """This `on_retry` callback records its calls."""

    async def __call__(self, error, wait_s, usage):
        self.append(SimpleNamespace(error=error, wait_s=wait_s, usage=usage))


class Server:
    """The server repeats its last scripted answer. An answer may be an async function of the request body."""

    def __init__(self):
        self.host = ""
        self.answers = deque([chat_reply()])
        self.heads, self.bodies = [], []
        self.opened = 0
        self.closed = trio.Semaphore(0)

    def script(self, *answers):
        self.answers = deque(answers)

    def sent(self, index=-1):
        return json.loads(self.bodies[index])

    def messages(self):
        return self.sent()["messages"]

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
        if callable(answer):
            answer = await answer(self.sent())
        head = h11.Response(status_code=answer.status, headers=list(answer.headers.items()))
        unsent = connection.send(head)
        # Each piece is an HTTP chunk, so the client sees it separately however TCP groups the bytes.
        for piece in filter(None, answer.pieces):
            if callable(piece):
                await stream.send_all(unsent)
                unsent = b""
                await piece()
            else:
                unsent += connection.send(h11.Data(piece))
        await stream.send_all(unsent)
        while answer.then == "ping":
            await stream.send_all(connection.send(h11.Data(b": ping\n\n")))
            await trio.sleep(0.005)
        if answer.then == "hang":
            await stream.receive_some()
        if answer.then == "end":
            await stream.send_all(connection.send(h11.EndOfMessage()))
        return answer.then == "end"
