"""The scheduler's loop and its periodic tasks."""
