"""Cancelling an execution, and running its undos before it ends."""
