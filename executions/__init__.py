"""The Django app: storage, engine, workers, APIs and dashboard for durable executions."""
