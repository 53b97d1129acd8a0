"""Switching a rule of the engine off, from outside it, to show that the suite notices."""

import os

VARIABLE = "FAULTS_SABOTAGE"
# A branch that hears of its callback at once usually makes up for a lost wake-up, and would hide one.
LATE_BRANCHES = "FAULTS_LATE_BRANCHES"


def _without_fencing(replace):
    from executions.engine import store
    from executions.engine.checkpoints.invocation import Invocation

    write_locked = Invocation._write_locked

    def with_any_token(self, decide):
        current = store.execution(self.execution.id)
        self.token, self._checkpoints = current.token, current.checkpoints
        write_locked(self, decide)

    replace(Invocation, "_write_locked", with_any_token)


def _without_the_wake_up_rule(replace):
    from executions.engine import suspension

    assert suspension.has_unused_updates
    replace(suspension, "has_unused_updates", lambda change: False)


RULES = {"fencing": _without_fencing, "wake-up": _without_the_wake_up_rule}


def apply():
    if os.environ.get(LATE_BRANCHES):
        from executions.handlers.sdk.state import DirectState

        del DirectState.register_branch_pool  # the SDK's own resumes a branch only by a replay
    if rule := os.environ.get(VARIABLE):
        RULES[rule](setattr)
