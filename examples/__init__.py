"""Functions that `up --demo` loads."""
