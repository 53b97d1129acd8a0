import base64

from executions.database import clock
from executions.notifications import announcing
from tests.encryption.conftest import keys  # noqa: F401
from tests.notifications.scheduler import run_tasks


def test_what_was_queued_before_encryption_is_delivered_and_keeps_its_burst_quiet(engine, add_webhook, keys):  # noqa: F811
    receiver = add_webhook("ops", error_text=True)
    engine.start("pay", {"message": "before"})
    announcing.work()
    keys(base64.urlsafe_b64encode(bytes(32)).decode())
    for _ in range(2):
        engine.start("pay", {"message": "the same burst"})
        engine.start("pay", {"message": "after", "step": "refund"})
        run_tasks()
        clock.advance(60)
    assert [message["data"]["failure"]["error_message"] for message in receiver.messages()] == ["before", "after"]
