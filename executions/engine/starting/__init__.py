"""Starting an execution, and what is taken from its input."""
