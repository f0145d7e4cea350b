"""The error that goes back to the model."""


class Refusal(Exception):
    """A tool call cannot be carried out. The model is told why, and nothing has changed."""
