"""What runs beside a user's handler, inside a sandbox."""

from collections.abc import Callable
from typing import Any

Handler = Callable[[Any, Any], Any]
