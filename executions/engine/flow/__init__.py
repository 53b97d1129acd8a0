"""Holding executions back and ordering them: concurrency by key, delayed starts and priority."""
