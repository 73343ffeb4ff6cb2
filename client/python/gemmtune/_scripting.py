"""Tuning and lookups with no tensors, and no need of torch."""

import ctypes
import json
from collections.abc import Callable, Sequence
from typing import Any

from . import _native as native
from . import _session as session

Field = str | float | Sequence[int] | None


def _text(name: str, value: Field) -> str:
    if isinstance(value, bool):
        return str(int(value))
    if isinstance(value, Sequence) and not isinstance(value, str):
        return ("x" if name == "shape" else ",").join(map(str, value))
    return str(value)


def _ask(function: Callable[..., int], fields: dict[str, Field]) -> dict[str, Any]:
    texts = [
        native.c_text(name, text.encode())
        for name, value in fields.items()
        if value is not None
        for text in (name, _text(name, value))
    ]
    array = (ctypes.c_char_p * (len(texts) + 1))(*texts, None)
    answer = ctypes.c_char_p()
    native.check(function(session.launcher(), array, ctypes.byref(answer)))
    try:
        return dict(json.loads(answer.value or b""))
    finally:
        native.library.gemmtune_free(answer)


def tune(shape: str | Sequence[int], **fields: Field) -> dict[str, Any]:
    """Tunes a problem, or finds its stored winner, and returns "cached", "winner" and "trials".

    The fields are the flags of `gemmtune tune`: `op`, `dtype`, `layout`, `bias` and the rest of a
    problem, and `device`, `force`, `exhaustive` and `budget`.
    """
    return _ask(native.library.gemmtune_tune, {"shape": shape, **fields})


def lookup(shape: str | Sequence[int], **fields: Field) -> dict[str, Any] | None:
    """Returns a stored "winner" and how it fits ("match"), or None. It never tunes."""
    try:
        return _ask(native.library.gemmtune_lookup, {"shape": shape, **fields})
    except native.MissError:
        return None
