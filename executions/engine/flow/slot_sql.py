"""The conditions of the indexes on concurrency keys, for hand-written statements. models/execution.py explains them.

SQLite uses a partial index only for a statement that spells its condition the same way.
"""

from executions.models import Execution

TABLE = Execution._meta.db_table
HOLDS_SLOT = "NOT (waiting_for IN ('start', 'slot')) AND (ended_at IS NULL OR token IS NOT NULL)"
IN_QUEUE = "waiting_for = 'slot' AND (status = 'RUNNING' OR paused_by_function)"
QUEUE_ORDER = "priority DESC, queued_at, id"
QUEUED_CHILD = "awaited AND waiting_for = 'slot'"
