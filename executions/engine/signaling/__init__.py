"""Signals, and the chains of executions that `continue_as_new` makes and that signals follow."""
