import pytest

from oplog import Reply, ToolResult
from tests.lanes.models.server import GPT, HELLO, Answer, ask, item, responses_end, text_reply

ENCRYPTED = item("reasoning", id="rs", encrypted_content="sealed", summary=[{"text": "Hmm"}])
MESSAGE = item(
    "message", id="msg", role="assistant", phase="commentary", content=[{"type": "output_text", "text": "So"}]
)
CALL = item("function_call", id="fc", call_id="a", name="read", arguments="{}")


async def logged_reply(server, *pieces):
    server.script(Answer(list(pieces)))
    return Reply.model_validate_json((await ask(model=GPT)).reply.model_dump_json())


async def test_the_request_holds_what_the_protocol_needs_and_no_more(server):
    server.script(text_reply("responses", "Hi"))
    await ask(model=GPT, cache_key="session")
    assert server.sent() == {
        "model": "gpt-5",
        "stream": True,
        "store": False,
        "include": ["reasoning.encrypted_content"],
        "tools": [
            {"type": "function", "name": "read", "description": "Read", "parameters": {}, "strict": False}
        ],
        "prompt_cache_key": "session",
        "instructions": "Be brief.",
        "input": [{"role": "user", "content": "Hello"}],
    }


async def test_reasoning_goes_back_only_to_its_model_and_only_until_it_is_stripped(server):
    reply = await logged_reply(server, ENCRYPTED, MESSAGE, CALL, responses_end())
    assert (reply.text, reply.reasoning) == ("So", "Hmm")
    result = ToolResult(call="a", text="ok")
    await ask(model=GPT, history=HELLO.then(reply).then(result))
    _, reasoning, message, call, output = server.sent()["input"]
    assert (reasoning["encrypted_content"], message["phase"], call["id"]) == ("sealed", "commentary", "fc")
    assert output == {"type": "function_call_output", "call_id": "a", "output": "ok"}
    for model, past in (("openai/o3", reply), (GPT, reply.model_copy(update={"native": None}))):
        await ask(model=model, history=HELLO.then(past).then(result))
        _, message, call, output = server.sent()["input"]
        assert (message["content"][0]["text"], call["call_id"]) == ("So", output["call_id"])
        assert "id" not in message | call


@pytest.mark.parametrize(
    ("pieces", "ids"),
    [
        ([MESSAGE, ENCRYPTED], ["msg"]),
        ([ENCRYPTED], []),
        ([item("reasoning", id="rs"), MESSAGE, CALL], [None, None]),
    ],
    ids=["last", "alone", "only an ID"],
)
async def test_reasoning_that_would_be_rejected_is_not_sent_back(server, pieces, ids):
    await ask(model=GPT, history=HELLO.then(await logged_reply(server, *pieces, responses_end())))
    assert [one.get("id") for one in server.sent()["input"][1:]] == ids


@pytest.mark.parametrize(
    ("ending", "stop"),
    [
        (responses_end("incomplete", incomplete_details={"reason": "max_output_tokens"}), "length"),
        (responses_end("incomplete", incomplete_details={"reason": "content_filter"}), "refusal"),
        (item("message", content=[{"type": "refusal", "refusal": "No"}]) + responses_end(), "refusal"),
    ],
    ids=["limit", "filter", "refusal"],
)
async def test_a_reply_that_is_cut_off_has_no_calls(server, ending, stop):
    reply = await logged_reply(server, ENCRYPTED, CALL, ending)
    assert (reply.stop, reply.calls, reply.native) == (stop, (), None)
