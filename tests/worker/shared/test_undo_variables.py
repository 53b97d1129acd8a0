"""An undo is given earlier values of its own invocation's variables, and not of those that its neighbours use."""

from executions.handlers import closures


def test_variables_that_the_import_made_are_not_turned_back(monkeypatch):
    def make_handler():
        token = "first"

        def handler():
            nonlocal token
            item = "first"

            def undo():
                return token, item

            remembered = closures.Closures().remember(undo, None)
            token = item = "second"
            with closures.restored(closures.changed_since(remembered)):
                return undo()

        return handler

    handler = make_handler()
    monkeypatch.setattr(closures, "_common", {})
    closures.leave_existing_alone()
    assert handler() == ("second", "first")
