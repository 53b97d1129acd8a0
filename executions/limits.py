"""Every limit that a user can meet. docs/limits.md shows them as a table."""

MB = 1024 * 1024
YEAR_SECONDS = 366 * 86400

INPUT_BYTES = 6 * MB
RESULT_BYTES = 6 * MB
OPERATION_BYTES = MB
JSON_DEPTH = 256
OPERATION_NAME_CHARS = 256
REASON_CHARS = 1024
SEARCH_VALUE_CHARS = 256
SEARCH_VALUES_PER_FIELD = 100
LOG_LINE_CHARS = 64 * 1024
CALLBACK_TIMEOUT_SECONDS = 99_999_999
CRASHES_WITHOUT_PROGRESS = 5
# Workers that die under one execution while it makes no progress: see engine/leases.py.
LOST_WORKERS_BEFORE_RUNNING_APART = 2
LOST_WORKERS_BEFORE_RUNNING_ALONE = 3
LOST_WORKERS_WITHOUT_PROGRESS = 5
INVOKE_DEPTH = 1000
CONTEXT_DEPTH = 64  # each level takes about ten of the 1,000 stack frames that Python allows
OPERATIONS = 100_000
LOG_LINES = 100_000  # stored for one execution; later ones are dropped

SIGNAL_BYTES = 6 * MB
SIGNAL_NAME_CHARS = 128
SIGNAL_NAMES_PER_WAIT = 100
SIGNAL_ID_CHARS = 256
MAILBOX_SIGNALS = 1000  # that wait to be taken by one execution
MAILBOX_BYTES = 100 * MB  # their data together; also the most that one send may store
SIGNAL_RECIPIENTS = 1000  # executions that one send by search value may reach
PROGRESS_BYTES = 4096

LIMIT_NAME_CHARS = 64
LIMIT_KEY_CHARS = 256
# Of a Limit on steps. option: (lowest, highest)
LIMIT_BOUNDS = {"rate": (1, 100_000), "per": (0.1, YEAR_SECONDS), "concurrency": (1, 100_000)}

SCHEDULE_INPUT_BYTES = MB
SCHEDULE_QUEUE = 10_000  # ticks that wait for one schedule, and so the most in one backfill
SCHEDULE_HISTORY = 100_000  # past ticks that one schedule remembers

# option: (lowest, highest)
CONFIGURATION = {"timeout": (1, 5400), "execution_timeout": (1, YEAR_SECONDS), "retention_days": (1, 90)}


def configuration_problem(option: str, value: object) -> str | None:
    lowest, highest = CONFIGURATION[option]
    if isinstance(value, int) and not isinstance(value, bool) and lowest <= value <= highest:
        return None
    return f"{option} must be a whole number from {lowest} to {highest:,}, not {value!r}"
