"""Keep what the models computed lately. It needs no library, so a bare GPU machine can run it."""

from collections import OrderedDict
from collections.abc import Callable, Hashable, Iterable, Sequence
from typing import Any


class Recent:
    def __init__(self, size: int) -> None:
        self._size = size
        self._kept: OrderedDict[Hashable, Any] = OrderedDict()  # The longest unused first.

    def values(self, keys: Sequence[Hashable], compute: Callable[[list[int]], Iterable]) -> list:
        """Return a value for each key, computing those that are not kept in one call.

        `compute` is given one index into `keys` for each distinct key that is missing.
        """
        values = {key: self._kept[key] for key in keys if key in self._kept}
        missing = {key: index for index, key in enumerate(keys) if key not in values}
        if missing:
            values.update(zip(missing, compute(list(missing.values())), strict=True))
        for key, value in values.items():
            self._kept[key] = value
            self._kept.move_to_end(key)
        while len(self._kept) > self._size:
            self._kept.popitem(last=False)
        return [values[key] for key in keys]

    def forget(self, keys: Iterable[Hashable]) -> None:
        for key in keys:
            self._kept.pop(key, None)

    def clear(self) -> None:
        self._kept.clear()
