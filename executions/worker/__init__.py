"""Claiming executions and running their invocations, in sandboxes or on a remote handler."""
