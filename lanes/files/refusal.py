"""A tool raises this error to report a problem to the model."""


class Refusal(Exception):
    """A tool call cannot be carried out. The model is told why, and nothing has changed."""
