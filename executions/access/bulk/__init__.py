"""Bulk jobs: one act on a fixed selection of executions, carried out in the background by any scheduler."""

from executions.access.bulk.actions import ACTIONS
from executions.access.bulk.duty import work
from executions.access.bulk.jobs import TRIAL, Pace, cancel, draft, get, halt_jobs_of, listed, proceed, start, submit
from executions.access.bulk.release import held, pause_function, resume_function

__all__ = [
    "ACTIONS",
    "TRIAL",
    "Pace",
    "cancel",
    "draft",
    "get",
    "halt_jobs_of",
    "held",
    "listed",
    "pause_function",
    "proceed",
    "resume_function",
    "start",
    "submit",
    "work",
]
