"""Which folders a worker copies. test_own_code.py shows what the copies are for."""

from executions.handlers import snapshot


def test_the_folder_that_handlers_download_modules_to_is_not_copied(monkeypatch):
    copied = []
    monkeypatch.setattr(snapshot, "add", copied.extend)
    for folder in ("/tmp/", "/srv/helpers"):
        monkeypatch.syspath_prepend(folder)
    snapshot.add_what_is_importable()
    assert "/srv/helpers" in copied
    assert "/tmp/" not in copied
