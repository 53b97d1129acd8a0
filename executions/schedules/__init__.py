"""Starting functions at set times. Each of those times is a tick."""
