"""The operator's commands. They speak the admin API, to a server or to the local database."""
