"""The trace file: JSON Lines of records."""

import json
from collections.abc import Iterable, Iterator
from contextlib import suppress
from datetime import datetime
from typing import BinaryIO, TextIO

import ijson
from pydantic import ValidationError

from memtrace_plugin.errors import InputError
from memtrace_plugin.graph.kinds import FORMAT
from memtrace_plugin.graph.limits import LINE_BYTES
from memtrace_plugin.graph.schema import RECORD, Header, Record, fields_of

_TYPES = ("header", "variable", "operation", "diagnosis", "label", "gap")


def recognises(head: bytes) -> bool:
    first = head.decode("utf-8-sig", "replace").lstrip().partition("\n")[0]
    depth, previous = 0, None
    # The line may be cut or broken further on, which reading it will put in words.
    with suppress(ijson.JSONError):
        # Not `ijson.parse`, whose paths take memory by the square of the nesting.
        for event, value in ijson.basic_parse(first.encode()):
            if depth == 1 and previous == ("map_key", "type"):
                return str(value).strip().lower() in _TYPES
            depth += event.startswith("start_") - event.startswith("end_")
            previous = (event, value)
    return False


def read(file: BinaryIO, name: str) -> Iterator[tuple[str, Record]]:
    for number, line in enumerate(iter(lambda: file.readline(LINE_BYTES + 1), b""), 1):
        place = f"{name}, line {number}"
        if len(line) > LINE_BYTES:
            raise InputError(f"{place} is longer than {LINE_BYTES // 2**20} MiB: shorten or remove it.")
        try:
            text = line.decode("utf-8-sig").strip()
            if not text:
                continue
            fields = json.loads(text)
            if isinstance(fields, dict) and "type" in fields:
                fields["type"] = str(fields["type"]).strip().lower()
            if isinstance(fields, dict) and fields.get("type") == "header":
                _check_format(Header.model_validate(fields), name)
            else:
                yield place, RECORD.validate_python(fields)
        except UnicodeDecodeError:
            raise InputError(f"{place} is not UTF-8: save the file as UTF-8.") from None
        except json.JSONDecodeError as error:
            raise InputError(f"{place} is not JSON ({error.msg}, column {error.colno}): fix or remove it.") from None
        except RecursionError:
            raise InputError(f"{place} is nested too deeply: flatten or remove it.") from None
        except ValidationError as error:
            raise InputError(f"{place} is not a valid record ({first_problem(error)}): fix or remove it.") from None


def first_problem(error: ValidationError) -> str:
    problem = error.errors(include_url=False)[0]
    where = ".".join(str(part) for part in problem["loc"] if part not in _TYPES)
    message = problem["msg"].removeprefix("Value error, ")[:300]
    return f"{where}: {message}" if where else message


def _check_format(header: Header, name: str) -> None:
    if header.format > FORMAT:
        raise InputError(f"{name} has format {header.format}, from a newer release: upgrade memtrace-plugin.")


def write(records: Iterable[Record], out: TextIO) -> None:
    out.write(json.dumps({"type": "header", "format": FORMAT}) + "\n")
    for record in records:
        out.write(json.dumps(fields_of(record), ensure_ascii=False, default=datetime.isoformat) + "\n")
