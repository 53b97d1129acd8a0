from django.db import connection


def tables_holding(marker):
    """Every table of the database in which any column holds this text, or this UUID in either spelling."""
    spellings = {str(marker), getattr(marker, "hex", str(marker))}
    found = set()
    with connection.cursor() as cursor:
        for table in connection.introspection.table_names():
            cursor.execute(f'SELECT * FROM "{table}"')
            if any(text in str(value) for row in cursor.fetchall() for value in row for text in spellings):
                found.add(table.removeprefix("executions_"))
    return found
