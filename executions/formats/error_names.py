"""Error types as people say them."""

import re

# The Python SDK records a class with its module. The service's own types, such as Callback.Timeout, have none.
_MODULE = re.compile(r"^(?:(?:[a-z_]\w*|<locals>)\.)+(?=\w+$)")


def short(error_type: object) -> str:
    """`CardDeclined` for `shop.payments.CardDeclined`."""
    return _MODULE.sub("", str(error_type or "")[:200])
