"""AES-GCM for everything that okayed stores in Temporal.

A replay must see what the first pass saw, whichever keys its worker has. That decides how the two
kinds of unreadable payload are treated:

- A damaged one is unreadable for every worker, for ever. It is passed on unopened, so a signal's
  handler refuses it and the run goes on.
- One whose key is missing may have been read before, or may be read later. Refusing it would lose a
  vote and fork the run's history, so decoding raises: the workflow task fails, and Temporal tries it
  again until a worker has the key.
"""

import hashlib
import os
import re
from collections.abc import Sequence
from typing import TYPE_CHECKING

from temporalio.api.common.v1 import Payload
from temporalio.converter import PayloadCodec

from shared.errors import UserError

if TYPE_CHECKING:
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

ENCODING = b"binary/encrypted"
KEY_ID = "encryption-key-id"
_NONCE_BYTES = 12
_ID_SHAPE = re.compile(rb"okayed-[0-9a-f]{12}")


def key_id(key: bytes) -> bytes:
    return b"okayed-" + hashlib.sha256(key).hexdigest()[:12].encode()


class EncryptionCodec(PayloadCodec):
    """The first key encrypts and all decrypt. With none, it only notices payloads that need one."""

    def __init__(self, keys: Sequence[bytes]) -> None:
        self._ciphers: dict[bytes, AESGCM] = {}
        if keys:
            # Slow to import, and most commands have no key.
            from cryptography.hazmat.primitives.ciphers import aead

            self._ciphers = {key_id(key): aead.AESGCM(key) for key in keys}

    async def encode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._seal(payload) for payload in payloads] if self._ciphers else list(payloads)

    async def decode(self, payloads: Sequence[Payload]) -> list[Payload]:
        return [self._open(payload) for payload in payloads]

    def _seal(self, payload: Payload) -> Payload:
        name, cipher = next(iter(self._ciphers.items()))
        nonce = os.urandom(_NONCE_BYTES)
        data = nonce + cipher.encrypt(nonce, payload.SerializeToString(), None)
        return Payload(metadata={"encoding": ENCODING, KEY_ID: name}, data=data)

    def _open(self, payload: Payload) -> Payload:
        name = payload.metadata.get(KEY_ID, b"")
        # Another program's encryption is just an unknown encoding: no key of ours will ever open it.
        if payload.metadata.get("encoding") != ENCODING or not _ID_SHAPE.fullmatch(name):
            return payload
        if name not in self._ciphers:
            raise UserError(
                f"This run is encrypted with the key {name.decode()}, which is not in "
                "OKAYED_ENCRYPTION_KEYS. Add that key to the list and restart. Nothing is lost meanwhile."
            )
        from cryptography.exceptions import InvalidTag

        nonce, sealed = payload.data[:_NONCE_BYTES], payload.data[_NONCE_BYTES:]
        try:
            return Payload.FromString(self._ciphers[name].decrypt(nonce, sealed, None))
        except (InvalidTag, ValueError):
            return payload
