"""The page of one execution, and what can be done from it."""
