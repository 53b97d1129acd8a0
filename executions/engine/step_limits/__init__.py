"""Limits on steps. Each attempt of a limited step takes a turn: it waits, is called, runs and is done.

- A step that waits is an operation with the status READY and the option `queued`, so it uses no attempt or position.
- A turn counts only while the step or invocation that owns it lasts (`queues.OWNER_STATUS`), so none can leak.
- The rate counts a turn from when its body really began. Until that is known, the turn is in every window.
- Turns are called under their queue's lock. Whoever holds that lock never waits for an execution's.
"""
