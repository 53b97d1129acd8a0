"""Connections, outages, the clock and hand-written SQL. Nothing here knows what an execution is."""
