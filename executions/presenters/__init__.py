"""Turning rows into the sentences, records and files that more than one interface shows."""
