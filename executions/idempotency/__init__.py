"""Idempotency for any function, step or Celery task."""
