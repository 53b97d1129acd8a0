from importlib import import_module

import pytest

from executions.functions import registry

DAY = 86400


@pytest.fixture
def shop(engine, monkeypatch):
    """The example, with a record of what it does to the outside world."""
    example = import_module("examples.subscription")
    engine.add(known for known in registry.registered if known.handler is example.subscription)
    effects, charge = [], example.charge
    monkeypatch.setattr(example, "effects", effects, raising=False)
    monkeypatch.setattr(example, "release_seat", effects.append)
    monkeypatch.setattr(example, "charge", lambda card, *more: (effects.append(card), charge(card, *more))[1])
    return example


def test_a_new_card_ends_the_retries_and_a_cancel_gives_the_seat_back(engine, shop):
    run = engine.start("subscription", {"customer": 42, "card": "declined"})
    engine.advance(2 * DAY)
    assert (shop.effects, "declined" in run.row.progress) == (["declined"] * 2, True)

    for _ in range(2):
        shop.on_webhook({"id": "evt_1", "type": "card_updated", "customer": 42, "data": {"card": "new"}})
    engine.advance(DAY)
    shop.on_webhook({"id": "evt_2", "type": "card_updated", "customer": 42, "data": {"card": "newer"}})
    engine.advance(30 * DAY)
    assert run.row.progress == '{"month": 2, "payment": "paid"}'
    shop.on_webhook({"id": "evt_3", "type": "cancelled", "customer": 42})
    engine.settle()

    assert (run.status, shop.effects[2:]) == ("STOPPED", ["new", "newer", "seat-42"])


@pytest.mark.parametrize(("card", "charges", "status"), [("good", 12, "SUCCEEDED"), ("declined", 4, "FAILED")])
def test_left_alone_it_ends_and_gives_the_seat_back(engine, shop, card, charges, status):
    run = engine.start("subscription", {"customer": 7, "card": card})
    engine.advance(365 * DAY)

    assert (run.status, shop.effects) == (status, [card] * charges + ["seat-7"])
