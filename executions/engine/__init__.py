"""Every state change, one module per verb. docs/architecture.md states the rules."""
