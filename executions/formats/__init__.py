"""Reading and writing JSON, times and durations. Nothing here touches the database."""
