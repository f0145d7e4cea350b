"""The agent that advances a lane: its state, its loop and what it is told."""
