"""Encryption at rest: which encryption keys a database needs, and converting its rows."""
