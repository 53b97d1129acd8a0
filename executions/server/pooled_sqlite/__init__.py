"""Django's SQLite backend with a connection pool, which Django has only for PostgreSQL."""
