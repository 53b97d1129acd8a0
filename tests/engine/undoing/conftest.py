import pytest

from executions.services import actions
from tests.support.engine import NO_RETRY
from tests.support.runs import ADMIN


class Shop:
    """The outside world: what was done and undone, in order. Whatever is in `broken` raises."""

    def __init__(self, engine):
        self.engine, self.effects, self.broken = engine, [], set()

    def do(self, effect):
        if effect in self.broken:
            raise ConnectionError(f"{effect} is down")
        self.effects.append(effect)
        return effect

    def hold(self, context, thing, **options):
        """A step with an undo. Neither is retried."""
        options = {"name": thing, "config": NO_RETRY, "undo_config": NO_RETRY} | options
        return context.step(lambda: self.do(thing), undo=lambda held: self.do(f"release {held}"), **options)

    def step(self, context, effect):
        return context.step(lambda: self.do(effect), name=effect, config=NO_RETRY)

    @property
    def released(self):
        return [effect.removeprefix("release ") for effect in self.effects if effect.startswith("release ")]

    def cancel(self, run, reason=""):
        actions.cancel(ADMIN, run.id, reason)
        self.engine.settle()


@pytest.fixture
def shop(engine):
    return Shop(engine)


@pytest.fixture
def trip(engine, shop):
    """Holds a seat and a room, charges, and waits for an answer."""

    @engine.function(execution_timeout=3600)
    def trip(event, context):
        shop.hold(context, "seat")
        shop.hold(context, "room")
        shop.step(context, "charge")
        context.wait_for_callback(lambda callback_id: None, name="confirmation")
        return shop.step(context, "ticket")

    return "trip"
