from executions.notifications import announcing, sender

_sender = sender.Sender()


def work() -> bool:
    return any([announcing.work(), _sender.work()])
