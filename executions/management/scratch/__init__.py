"""Filling a scratch database: a few executions run on the real engine, then SQL copies them many times over."""
