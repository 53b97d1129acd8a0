"""The exit codes of the commands that show and control executions. docs/command-line.md lists them."""

BAD_INPUT, NOT_FOUND, CONFLICT, DENIED, UNAVAILABLE = 2, 3, 4, 5, 6
INTERRUPTED, BROKEN_PIPE = 130, 141  # as a shell reports SIGINT and SIGPIPE
_BY_STATUS = {400: BAD_INPUT, 413: BAD_INPUT, 404: NOT_FOUND, 409: CONFLICT, 401: DENIED, 403: DENIED}


def for_status(http_status: int | None) -> int:
    return _BY_STATUS.get(http_status or 0, UNAVAILABLE)


def for_error(error: BaseException) -> int:
    return for_status(getattr(error, "http_status", None))
