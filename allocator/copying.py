"""Copies of users' rules, whose memory may lie in an object, a closure or a script's variables."""

import hashlib
import io
import pickle
from contextlib import suppress
from types import FunctionType, ModuleType
from typing import Any, TypeVar

import cloudpickle

Value = TypeVar("Value")

_MOST_SHARED = 50  # things that cannot be copied


def copy_of(value: Value, functions: bool = True) -> Value:
    """A deep copy, which shares classes, modules, sentinels and whatever cannot be copied, such as a connection.

    With `functions`, the variables that a nested function or a script's function uses are copied too.
    """
    serialized = _serialize(value, (type, ModuleType) if functions else (type, ModuleType, FunctionType))
    if serialized is None:
        return value
    payload, shared = serialized

    class Reader(pickle.Unpickler):
        persistent_load = staticmethod(shared.__getitem__)

    with suppress(Exception):
        return Reader(io.BytesIO(payload)).load()
    return value


def compute_digest(value: Any) -> bytes | None:
    """Return a hash of the state that `copy_of` would copy, or None if it cannot be copied."""
    serialized = _serialize(value, (type, ModuleType))
    return None if serialized is None else hashlib.sha256(serialized[0]).digest()


def _serialize(value: Any, shared_types: tuple[type, ...]) -> tuple[bytes, dict[int, Any]] | None:
    """Return `value` as bytes, and by ID the parts that those bytes only refer to."""
    shared: dict[int, Any] = {}

    class Writer(cloudpickle.Pickler):
        def persistent_id(self, part: Any) -> int | None:
            self.latest = part
            if isinstance(part, shared_types) or type(part) is object:
                shared[id(part)] = part
            return id(part) if id(part) in shared else None

    for _ in range(_MOST_SHARED):
        writer = Writer(memory := io.BytesIO())
        try:
            writer.dump(value)
        except Exception:  # an object refuses with any type
            shared[id(writer.latest)] = writer.latest
        else:
            return memory.getvalue(), shared
    return None
