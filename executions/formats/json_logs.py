"""Log lines as JSON. Settings name this module, so it imports nothing that needs Django to be set up."""

import json
import logging
from datetime import UTC, datetime

from executions import invoking

_STANDARD = {*vars(logging.makeLogRecord({})), "message", "asctime"}


class JsonFormatter(logging.Formatter):
    """One object a line, with the record's `extra` values as fields."""

    def format(self, record: logging.LogRecord) -> str:
        line: dict[str, object] = {
            "time": datetime.fromtimestamp(record.created, UTC).isoformat(timespec="milliseconds"),
            "level": record.levelname,
            "logger": record.name,
            "message": record.getMessage(),
            "pid": record.process,
        }
        if execution_id := invoking.execution_id():
            line["execution_id"] = str(execution_id)
        for name in vars(record).keys() - _STANDARD - line.keys():
            line[name] = _as_json(getattr(record, name))
        if record.exc_info:
            line["exception"] = self.formatException(record.exc_info)
        return json.dumps(line)


def _as_json(value: object) -> object:
    try:
        return json.loads(json.dumps(value, default=str, allow_nan=False))
    except (TypeError, ValueError):
        return str(value)
