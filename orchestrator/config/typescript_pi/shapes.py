"""What the TypeScript Pi's files have in common: JSON in camel case, with more fields than are needed here."""

from pydantic import ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from oplog import Value


class Shape(Value):
    model_config = ConfigDict(alias_generator=to_camel)


def first_fault(error: ValidationError) -> str:
    """Without the value, which may be a secret."""
    fault = error.errors()[0]
    key = ".".join(map(str, fault["loc"]))
    reason = "Input should be an object" if fault["type"] == "model_type" else fault["msg"]
    return f"{key}{': ' * bool(key)}{reason}."
