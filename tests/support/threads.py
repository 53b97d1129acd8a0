import threading
from concurrent.futures import Future

from django.db import connections


def in_thread(function, *arguments, **keywords):
    """A future for a call on a thread of its own, whose database connection is closed afterwards."""
    future = Future()

    def run():
        try:
            future.set_result(function(*arguments, **keywords))
        except BaseException as error:
            future.set_exception(error)
        finally:
            connections.close_all()

    threading.Thread(target=run, daemon=True).start()
    return future
