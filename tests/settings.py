"""The product's settings, with a scratch data folder and a test database of this run's own."""

import atexit
import os
import shutil
import tempfile

os.environ["AWS_EC2_METADATA_DISABLED"] = "true"
os.environ["DURABLE_DATA_DIR"] = _folder = tempfile.mkdtemp(prefix="durable-tests-")
atexit.register(shutil.rmtree, _folder, ignore_errors=True)

from durable_admin.settings import *  # noqa: E402, F403
from durable_admin.settings import DATABASES  # noqa: E402

# A file and not memory: the engine uses several connections.
_on_sqlite = DATABASES["default"]["ENGINE"].endswith("sqlite3")
DATABASES["default"]["TEST"] = {
    "NAME": f"{_folder}/test.sqlite3" if _on_sqlite else f"durable_test_{os.urandom(4).hex()}"
}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
