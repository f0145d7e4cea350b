"""One lane: a history and a tree, and the agent that advances them."""
