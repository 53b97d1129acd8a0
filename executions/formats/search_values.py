"""When two values of a search field are the same, and when they are only alike."""

import hashlib
import re
import unicodedata

_EMAIL_ADDRESS = re.compile(r"[^@\s]+@[^@\s]+\.[^\W\d][^@\s.]*")
# What a copy from a spreadsheet or a web page leaves around a value, and `strip` does not take for space.
_INVISIBLE = str.maketrans("", "", "\ufeff\u200b")


def comparable(value: str) -> str:
    """Two values are the same if this is. Case matters, except in an e-mail address."""
    text = unicodedata.normalize("NFC", value.translate(_INVISIBLE).strip())
    return text.lower() if _EMAIL_ADDRESS.fullmatch(text) else text


def folded(value: str) -> str:
    """Two values are alike if this is the same."""
    return comparable(value).casefold()


def digest(field: str, value: str) -> str:
    return hashlib.sha256(f"{field}\0{value}".encode(errors="surrogatepass")).hexdigest()[:32]


def folded_digest(field: str, value: str) -> str | None:
    """What to store beside a value so that its other spellings find it. One that is already folded needs nothing."""
    text = folded(value)
    return None if text == value else digest(field, text)
