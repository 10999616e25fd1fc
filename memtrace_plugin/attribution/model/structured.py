"""Asking for JSON of a given shape, and finding it in a reply."""

from __future__ import annotations

import json
import re
from collections.abc import Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

Shape = TypeVar("Shape", bound=BaseModel)

_THOUGHTS = re.compile(r"\A.*</think>", re.DOTALL)


def response_format(shape: type[BaseModel], schema: Mapping[str, Any] | None = None) -> dict[str, Any]:
    """The `response_format` that holds a server to `schema`, by default that of `shape`."""
    strict = _strict(schema or shape.model_json_schema())
    return {"type": "json_schema", "json_schema": {"name": shape.__name__, "strict": True, "schema": strict}}


def _strict(schema: Any) -> Any:
    """OpenAI's strict mode wants every property required, no others allowed and no defaults."""
    if isinstance(schema, list):
        return [_strict(each) for each in schema]
    if not isinstance(schema, Mapping):
        return schema
    strict = {key: _strict(value) for key, value in schema.items() if key not in ("default", "properties")}
    if "properties" in schema:
        properties = {name: _strict(value) for name, value in schema["properties"].items()}
        strict |= {"properties": properties, "required": list(properties), "additionalProperties": False}
    return strict


def parse(text: str, shape: type[Shape]) -> Shape:
    """The JSON object in `text`, which may have a code fence, prose or a model's thoughts around it.

    Raises ValueError with the reason, in words that the model can act on.
    """
    text = _THOUGHTS.sub("", text)
    try:
        value, _ = json.JSONDecoder(strict=False).raw_decode(text, text.index("{"))
    except (ValueError, RecursionError):
        raise ValueError("it held no complete JSON object") from None
    try:
        return shape.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{'.'.join(map(str, first['loc']))}: {first['msg']}") from None
