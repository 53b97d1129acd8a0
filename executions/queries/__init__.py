"""Database reads that the interfaces share."""
