"""Every change to an execution. docs/architecture.md states the rules."""
