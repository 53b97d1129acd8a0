"""Declaring a function whose handler runs elsewhere. Importing this needs no Django set-up."""

import inspect
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any
from urllib.parse import SplitResult, urlsplit

from executions.functions import registry
from executions.functions.registry import FunctionError

# Where Lambda's runtime interface emulator listens.
_EMULATOR_PATH = "/2015-03-31/functions/function/invocations"


@dataclass(frozen=True)
class Remote:
    """Stands where a Python handler would."""

    url: SplitResult
    headers: Mapping[str, str] = field(repr=False)

    def __str__(self) -> str:
        """Without the query, which may hold a secret."""
        return self.url._replace(query="", fragment="").geturl()

    def __call__(self, event: Any, context: Any) -> Any:
        raise FunctionError(f"The handler at {self} is remote, and cannot run in this process.")


def register_remote(name: str, url: str, *, headers: Mapping[str, str] | None = None, **options: Any) -> None:
    """Have workers invoke this function by POSTing to `url`. It takes the options of `register`."""
    remote = Remote(_checked(name, url), dict(headers or {}))
    for header, value in remote.headers.items():
        if not (isinstance(value, str) and (text := header + value).isascii() and text.isprintable()):
            raise FunctionError(f"Function {name!r}: the header {header!r} must be one line of ASCII text.")
    caller = inspect.stack(0)[1]
    origin = f"{os.path.realpath(caller.filename)}:{caller.lineno}"
    registry.add(remote, name, origin, {"handler": str(remote)} | options)


def _checked(name: str, url: str) -> SplitResult:
    text = str(url).strip()
    try:
        parts = urlsplit(text)
        usable = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable or not text.isascii() or " " in text:
        raise FunctionError(f"Function {name!r}: url must be an address such as http://127.0.0.1:9000, not {url!r}.")
    if "@" in parts.netloc:
        raise FunctionError(f"Function {name!r}: pass credentials as headers={{'Authorization': ...}}, not in the url.")
    return parts if parts.path.strip("/") else parts._replace(path=_EMULATOR_PATH)
