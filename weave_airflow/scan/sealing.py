"""Encrypts what a scan's tasks pass each other, since whoever may read the `weave` DAG may read its XCom."""

from __future__ import annotations

import zlib
from typing import TypeVar

from cryptography.fernet import Fernet, InvalidToken
from pydantic import TypeAdapter, ValidationError

T = TypeVar("T")

_LEAST_BYTES = 16 * 1024


def new_key() -> str:
    return Fernet.generate_key().decode()


class Seal:
    def __init__(self, key: str) -> None:
        self._fernet = Fernet(key)

    def close(self, value: T, kind: type[T]) -> str:
        """Padded to a power of two, so that its length does not count the findings."""
        packed = zlib.compress(TypeAdapter(kind).dump_json(value), level=1)
        size = max(_LEAST_BYTES, 1 << (len(packed) - 1).bit_length())
        return self._fernet.encrypt(packed.ljust(size, b"\0")).decode()

    def open(self, sealed: object, kind: type[T]) -> T | None:
        """None for anything but a value of that kind, closed with this key."""
        try:
            packed = self._fernet.decrypt(str(sealed).encode())
            return TypeAdapter(kind).validate_json(zlib.decompressobj().decompress(packed))
        except (InvalidToken, ValidationError):
            return None
