"""Options that commands share with the operator's command line, which may run without Django's settings."""

import json
import sys
from argparse import ArgumentParser
from pathlib import Path

from executions import limits
from executions.errors import Invalid
from executions.formats import payloads

JSON_OR_FILE = "JSON_OR_@FILE"
# In UTF-16, a payload within the limit can take twice the room.
_LARGEST_FILE = 2 * limits.INPUT_BYTES + 2


def add_start_arguments(parser: ArgumentParser) -> None:
    parser.add_argument("function", help="a name, name:version, name:alias or ARN")
    parser.add_argument("--name", help="unique within the function: starting again with it starts nothing new")
    parser.add_argument("--input", metavar=JSON_OR_FILE, help="@- reads standard input (default: {})")
    parser.add_argument("--priority", type=int, help="higher goes first (default: the function's)")
    parser.add_argument("--start-at", metavar="TIME", help="hold it until a time such as 2030-12-31T09:00+01:00")
    parser.add_argument("--wait", action="store_true", help="wait for its end, and exit 0 only if it SUCCEEDED")
    parser.add_argument("--json", action="store_true", help="it always prints JSON")


def json_text(given: str | None, option: str) -> str | None:
    """The valid JSON that `--option` holds or names. None if it was left out."""
    if given is None:
        return None
    source = given.strip()
    text, what = (_read(source[1:]), f"The file {source[1:]}") if source.startswith("@") else (given, f"The {option}")
    # An unset shell variable or a failed export must not pass for a payload that was left out.
    if not text.strip():
        raise Invalid(f"{what} is empty. Leave --{option} out to give none.")
    payloads.check_size(text, limits.INPUT_BYTES, what)
    payloads.parse(text := text.removeprefix("\ufeff"), what)
    return text


def _read(name: str) -> str:
    try:
        with sys.stdin.buffer if name == "-" else Path(name).expanduser().open("rb") as file:
            data = file.read(_LARGEST_FILE + 1)
    except (OSError, RuntimeError) as error:
        raise Invalid(f"Cannot read {name}: {getattr(error, 'strerror', error)}.") from None
    if len(data) > _LARGEST_FILE:
        raise Invalid(f"The file {name} is larger than the limit of {limits.INPUT_BYTES // limits.MB} MB.")
    try:
        return data.decode(json.detect_encoding(data))
    except UnicodeDecodeError as error:
        raise Invalid(f"The file {name} is not UTF-8: byte {error.start} is invalid. Save it as UTF-8.") from None
