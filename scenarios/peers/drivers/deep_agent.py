"""A deep agent on the current directory, with a checkpoint after every step.

python deep_agent.py URL MODEL DATABASE PROMPT
"""

import asyncio
import sys

from deepagents import create_deep_agent
from deepagents.backends import FilesystemBackend
from langchain_openai import ChatOpenAI
from langgraph.checkpoint.sqlite.aio import AsyncSqliteSaver


async def main(url: str, model: str, database: str, prompt: str) -> None:
    async with AsyncSqliteSaver.from_conn_string(database) as checkpointer:
        agent = create_deep_agent(
            model=ChatOpenAI(model=model, base_url=url, api_key="unused", use_responses_api=False),
            backend=FilesystemBackend(root_dir="."),
            checkpointer=checkpointer,
        )
        state = await agent.ainvoke({"messages": [("user", prompt)]}, {"configurable": {"thread_id": "job"}})
    print(state["messages"][-1].content)


if __name__ == "__main__":
    asyncio.run(main(*sys.argv[1:]))
