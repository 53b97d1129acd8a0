"""Encrypting a value, and turning a digest into a keyed hash. Without DURABLE_ENCRYPTION_KEYS neither happens."""

import base64
import binascii
import hmac
import os
import re
import time
from contextlib import suppress
from functools import cache, lru_cache

from cryptography.exceptions import InvalidTag
from cryptography.hazmat.primitives.ciphers.aead import AESGCM
from django.core.exceptions import ImproperlyConfigured
from django.db import OperationalError, connection

from executions import conf
from executions.models.encryption_key import EncryptionKey

VARIABLE = "DURABLE_ENCRYPTION_KEYS"
# A stored value is this, the encryption key's id, the day, and the nonce and ciphertext in base64. Nobody's own text
# is stored with this beginning, because `fields.escape` puts hex digits after every U+FFFF.
ENCRYPTED = "\uffff:"
KEYED = "k"  # the last character of a keyed hash, which no hex digest has
_ID_END = len(ENCRYPTED) + 8
_HEADER_END = _ID_END + 4
_NONCE_BYTES = 12


@cache
def keys() -> dict[str, bytes]:
    """This process's encryption keys, by id. The first encrypts."""
    found = {}
    for position, typed in enumerate(re.findall(r"[^\s,'\"\ufeff]+", ",".join(conf.items(VARIABLE))), 1):
        if not re.fullmatch(r"[\w+/-]{43}=?", typed, re.ASCII):
            raise ImproperlyConfigured(
                f"Encryption key number {position} in {VARIABLE} is not 32 bytes in URL-safe base64. "
                "Make one with: openssl rand -base64 32 | tr +/ -_"
            )
        material = base64.urlsafe_b64decode(typed[:43] + "=")
        found[hmac.digest(material, b"id", "sha256")[:4].hex()] = material
    return found


def first_id() -> str:
    return next(iter(keys()))


def forget() -> None:
    """Read the encryption keys and the hashing secret again when they are next needed."""
    for remembered in (keys, _cipher, hashing_secret):
        remembered.cache_clear()


def missing(key_id: str) -> ImproperlyConfigured:
    lack = "does not hold it" if keys() else "is not set"
    return ImproperlyConfigured(
        f"The database has data that is encrypted with the encryption key {key_id}, and {VARIABLE} {lack}. "
        + (f"It holds {', '.join(keys())}. " if keys() else "")
        + "Every process that uses this database needs the same encryption keys."
    )


@lru_cache(maxsize=1024)
def _cipher(header: str) -> AESGCM:
    """Each day has a subkey, because AES-GCM with random nonces is good for only 2**32 values under one."""
    key_id = header[len(ENCRYPTED) : _ID_END]
    if key_id not in keys():
        raise missing(key_id)
    return AESGCM(hmac.digest(keys()[key_id], header.encode(), "sha256"))


def seal(data: bytes, key_id: str) -> str:
    header, nonce = f"{ENCRYPTED}{key_id}{int(time.time()) // 86400:04x}", os.urandom(_NONCE_BYTES)
    return header + binascii.b2a_base64(nonce + _cipher(header).encrypt(nonce, data, None), newline=False).decode()


def unseal(stored: str) -> bytes:
    cipher = _cipher(stored[:_HEADER_END])
    try:
        sealed = memoryview(binascii.a2b_base64(stored[_HEADER_END:]))
        return cipher.decrypt(sealed[:_NONCE_BYTES], sealed[_NONCE_BYTES:], None)
    except (InvalidTag, ValueError):
        raise ValueError("An encrypted value in the database has been damaged or altered.") from None


def encrypt(text: str) -> str:
    hashing_secret()  # which shows that the other processes can read what this one writes
    return seal(text.encode(errors="surrogatepass"), first_id())


def decrypt(stored: str) -> str:
    return unseal(stored).decode(errors="surrogatepass")


@cache
def hashing_secret() -> bytes:
    """It never changes, so a rotation lets no duplicate through. The database holds it under each encryption key."""
    was_closed = connection.connection is None
    wrapped = dict(EncryptionKey.objects.exclude(wrapped_secret="").values_list("id", "wrapped_secret"))
    if was_closed and not connection.in_atomic_block:
        connection.close()  # a sandbox keeps no connection of its own
    if not wrapped:
        raise ImproperlyConfigured(
            f"{VARIABLE} is set here, but the database is not encrypted yet. Start the service with it first."
        )
    if lacking := wrapped.keys() - keys().keys():
        raise missing(min(lacking))
    return unseal(next(iter(wrapped.values())))


def preload() -> None:
    """For a process that others are forked from. If the database is away, each of them asks it when it needs to."""
    if keys():
        with suppress(OperationalError):
            hashing_secret()


def keyed(digest: str) -> str:
    """What to store of a hex digest of someone's data, so that no guess can be checked against it. It is as long."""
    if not keys() or not digest or digest.endswith(KEYED):
        return digest
    return hmac.digest(hashing_secret(), digest.encode(), "sha256").hex()[: len(digest) - 1] + KEYED


def forms(digest: str) -> list[str]:
    """What to look a digest up by, since rows from before encryption have it as it is."""
    return list(dict.fromkeys((digest, keyed(digest))))
