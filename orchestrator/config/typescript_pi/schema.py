"""The TypeScript Pi's files are all JSON with keys in camel case, and have more fields than are needed here."""

from pydantic import ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from oplog import Value


class CamelCaseValue(Value):
    model_config = ConfigDict(alias_generator=to_camel)


def first_error(error: ValidationError) -> str:
    """Describe the first validation error without quoting the value, which may be a secret."""
    first = error.errors()[0]
    key = ".".join(map(str, first["loc"]))
    reason = "Input should be an object" if first["type"] == "model_type" else first["msg"]
    return f"{key}: {reason}." if key else f"{reason}."
