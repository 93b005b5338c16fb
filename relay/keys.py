"""The keys that jobs are locked, ordered, limited or shared out by."""

from __future__ import annotations

import hashlib
from collections.abc import Mapping, Sequence
from datetime import date, time
from decimal import Decimal
from enum import Enum
from typing import Any
from uuid import UUID

from relay.errors import ConfigurationError
from relay.options import Key


def digest(data: bytes, secret: bytes | None) -> str:
    return "#" + hashlib.blake2b(data, key=secret or b"", digest_size=16).hexdigest()


def stored_key(value: object, label: str, secret: bytes | None) -> str:
    """A key as Redis gets it: readable if it is short, plain and no secret, else a digest."""
    text = _text(value, label)
    if secret or len(text) > 100 or not text.isprintable() or text.startswith("#"):
        return digest(text.encode(errors="surrogatepass"), secret)
    return text


def job_key(
    key: Key, label: str, args: Sequence[Any], kwargs: Mapping[str, Any], secret: bytes | None
) -> str:
    """The stored key for a job. A fixed string reveals no argument, so it is not disguised."""
    if callable(key):
        return stored_key(key(*args, **kwargs), label, secret)
    return stored_key(key, label, None)


def _text(value: object, label: str) -> str:
    if isinstance(value, Enum):
        return _text(value.value, label)
    if value is None or isinstance(value, str | int | float | UUID | Decimal | date | time):
        return str(value)
    if isinstance(value, tuple | list):
        return repr([_text(part, label) for part in value])
    raise ConfigurationError(
        f"{label} gave a {type(value).__name__}, which has no stable text. "
        "Return a string, number, UUID or date, or a tuple of those."
    )
