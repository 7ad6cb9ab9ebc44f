"""Pickles name the public classes as `softhull` does, so their modules are free to move."""

import sys
from typing import Any, SupportsIndex


def _instance(name: str) -> object:
    """An empty object of a public class, for a pickle to fill. Stored pickles call this."""
    return object.__new__(getattr(sys.modules["softhull"], name))


_instance.__module__ = "softhull"


def is_public(kind: type) -> bool:
    """Whether `softhull` hands out this very class, which a user's subclass is not."""
    return getattr(sys.modules["softhull"], kind.__name__, None) is kind


class PickledByPublicName:
    def __reduce_ex__(self, protocol: SupportsIndex) -> str | tuple[Any, ...]:
        if is_public(type(self)):
            return _instance, (type(self).__name__,), self.__getstate__()
        return super().__reduce_ex__(protocol)
