"""The audited actions that a button, an API route and a command share."""
