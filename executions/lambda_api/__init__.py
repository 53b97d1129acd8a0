"""The Lambda wire protocol."""
