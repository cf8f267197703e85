"""The codecs that a process has bound: those that it used last, and any that is still in use."""

import threading
from collections import OrderedDict
from collections.abc import Callable, Collection, Hashable
from typing import Any, TypeVar
from weakref import WeakValueDictionary

# How many are kept, and the bytes of their tables. The one used longest ago goes first.
# The largest geometry of the default model must leave room for a usual one.
MOST_BOUND, MOST_BOUND_BYTES = 16, 104_000_000

Bound = TypeVar("Bound")
_recent: OrderedDict[Hashable, Any] = OrderedDict()
_in_use: WeakValueDictionary[Hashable, Any] = WeakValueDictionary()
# Binding is slow, and must not hold up those whose codec is already there.
_binding, _reordering = threading.RLock(), threading.Lock()


def recall(key: Hashable, bind: Callable[[], Bound]) -> Bound:
    with _reordering:
        if key in _recent:
            _recent.move_to_end(key)
            return _recent[key]
    with _binding:
        if (codec := _in_use.get(key)) is None:
            codec = _in_use[key] = bind()
        with _reordering:
            _recent[key] = codec
            while are_too_many(_recent.values(), MOST_BOUND):
                _recent.popitem(last=False)
    return codec


def are_too_many(codecs: Collection[Any], most: int) -> bool:
    """Whether a cache must drop one. A wrapper shares the tables of the codec inside it."""
    inner = (codec.wraps if hasattr(codec.wraps, "table_bytes") else codec for codec in codecs)
    held = sum({id(codec): codec.table_bytes for codec in inner}.values())
    return len(codecs) > (1 if held > MOST_BOUND_BYTES else most)
