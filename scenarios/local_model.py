"""Make a real tool call and return its result in all three protocols. The server must support all, as llama.cpp does.

python scenarios/local_model.py http://127.0.0.1:8080/v1 [MODEL]
"""

import argparse
import sys
from typing import get_args

import trio

from lanes.models import Failure, Model, Request, Response, open_models
from oplog import History, Preamble, Prompt, Settings, ToolResult, ToolSpec
from oplog.providers import ProtocolName, ProviderSpec, RequestOptions

WORD = "walrus"
READ = ToolSpec(
    name="read",
    description="Read a file.",
    parameters={"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]},
)
PREAMBLE = Preamble(system="Be brief.", tools=(READ,))
TASK = "Read the file animal.txt and tell me which animal it names."


class RoundTripFailed(Exception):
    pass


async def round_trip(models: Model, model: str) -> str:
    async def ask(history: History) -> Response:
        response = await models.reply(Request(model, model, PREAMBLE, history))
        if isinstance(response, Failure):
            raise RoundTripFailed(response.detail)
        return response

    history = History().then(Prompt(text=TASK))
    first = (await ask(history)).reply
    if not any(call.name == READ.name and "animal.txt" in call.arguments for call in first.calls):
        raise RoundTripFailed(f"the model did not read the file: {first.text!r} {first.calls}")
    history = history.then(first)
    for call in first.calls:
        history = history.then(ToolResult(call=call.id, text=f"The animal is the {WORD}."))
    second = await ask(history)
    if WORD not in second.reply.text.lower():
        raise RoundTripFailed(
            f"the answer does not use the result: {second.reply.text!r} {second.reply.calls}"
        )
    usage = second.usage
    return f"{second.reply.text!r}, from {usage.input} tokens of which {usage.cached} were cached"


async def main(base_url: str, name: str) -> int:
    providers = {
        protocol: ProviderSpec(protocol=protocol, base_url=base_url) for protocol in get_args(ProtocolName)
    }
    failures = 0
    settings = Settings(providers=providers, request=RequestOptions(output_max=100, temperature=0))
    async with open_models(settings) as models:
        for protocol in providers:
            try:
                print(f"{protocol:<10} ok      {await round_trip(models, f'{protocol}/{name}')}", flush=True)
            except RoundTripFailed as failure:
                print(f"{protocol:<10} FAILED  {failure}", flush=True)
                failures += 1
    return 1 if failures else 0


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("base_url")
    parser.add_argument("model", nargs="?", default="local")
    arguments = parser.parse_args()
    sys.exit(trio.run(main, arguments.base_url, arguments.model))
