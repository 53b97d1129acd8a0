"""Purging, erasing and exporting stored executions."""
