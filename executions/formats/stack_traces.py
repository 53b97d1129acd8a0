"""Reading the frames back out of a stored stack trace, as Python, Node.js and Java write them."""

import re
from typing import NamedTuple

_CHAINED = re.compile(
    r"\n\n(?:The above exception was the direct cause of the following exception"
    r"|During handling of the above exception, another exception occurred):\n\n"
)
_PYTHON = re.compile(r'  File "(?P<file>.+)", line (?P<line>\d{1,9}), in (?P<function>.+)')
_PYTHON_ERROR = re.compile(r"(?P<type>[\w.<>]+)(?:: (?P<message>.*)|$)", re.DOTALL)
_GROUP_MARGIN = re.compile(r"^  [+|] (?:Exception Group )?", re.MULTILINE)
# These list the innermost frame first.
_OTHERS = (
    re.compile(r"\s*at (?:(?P<function>[^()]+) \()?(?P<file>[^()]+):(?P<line>\d{1,9}):\d+\)?"),  # Node.js
    re.compile(r"\s*(?:at )?(?P<function>[\w.$<>/]+)\((?P<file>[\w$]+\.\w+):(?P<line>\d{1,9})\)"),  # Java
    re.compile(r"[\w.$]+\|(?P<function>[\w$<>]+)\|(?P<file>[\w$]+\.\w+)\|(?P<line>\d{1,9})"),  # AWS's SDK for Java
)
_LONGEST_LINE = 2000


class Frame(NamedTuple):
    file: str
    line: int
    function: str
    source: str = ""


class Raised(NamedTuple):
    type: str
    message: str
    frames: list[Frame]  # outermost first


def parse(stack_trace: object) -> list[Raised]:
    """The error, after its causes. Those without frames are left out, and only Python gives types and messages."""
    text = "\n".join(str(line).rstrip("\n") for line in stack_trace) if isinstance(stack_trace, list) else ""
    python = [raised for raised in map(_python, _CHAINED.split(text)) if raised.frames]
    return python or _other(text)


def _python(block: str) -> Raised:
    lines = (_GROUP_MARGIN.sub("", block) if block.startswith("  + ") else block).split("\n")
    frames: list[Frame] = []
    for number, line in enumerate(lines):
        if found := _PYTHON.fullmatch(line[:_LONGEST_LINE]):
            frames.append(Frame(found["file"], int(found["line"]), found["function"]))
        elif line.startswith("    ") and frames and not frames[-1].source:
            frames[-1] = frames[-1]._replace(source=line.strip())
        elif not line.startswith(("  ", "Traceback (")):
            # The rest is the message, however much some line of it may look like a frame.
            error = _PYTHON_ERROR.match("\n".join(lines[number:]))
            return Raised(error["type"], error["message"] or "", frames) if error else Raised("", "", frames)
    return Raised("", "", frames)


def _other(text: str) -> list[Raised]:
    matches = (pattern.fullmatch(line[:_LONGEST_LINE]) for line in text.split("\n") for pattern in _OTHERS)
    frames = [Frame(found["file"], int(found["line"]), found["function"] or "?") for found in matches if found]
    return [Raised("", "", frames[::-1])] if frames else []
