"""Retrying an ended execution in place: the plan, its preview and the change."""
