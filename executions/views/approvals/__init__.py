"""The approvals inbox."""
