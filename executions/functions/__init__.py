"""Declaring functions, and loading them from Python code and SAM templates."""
