"""Bulk jobs: one action on a fixed selection of executions, carried out in the background by any scheduler."""

from executions.services.bulk.function_pause import held, pause_function, resume_function
from executions.services.bulk.job_actions import ACTIONS
from executions.services.bulk.jobs import TRIAL, Pace, cancel, draft, get, listed, narrow, proceed, start, submit

__all__ = [
    "ACTIONS",
    "TRIAL",
    "Pace",
    "cancel",
    "draft",
    "get",
    "held",
    "listed",
    "narrow",
    "pause_function",
    "proceed",
    "resume_function",
    "start",
    "submit",
]
