"""Turning a record into a dict with fixed keys, and back."""

from __future__ import annotations

from typing import Any

Plain = dict[str, Any]


class OneOf:
    """Converts records of any of several layouts, and None and tuples of them."""

    def __init__(self, *options: Layout) -> None:
        self._options = options

    def dump(self, value: Any) -> Any:
        """Return a record as a dict, and any other value as it is."""
        if type(value) is tuple:
            return tuple(map(self.dump, value))
        for layout in self._options:
            if isinstance(value, layout.record):
                return {
                    key: inner.dump(getattr(value, field))
                    for field, key, inner in layout.entries
                }
        return value

    def load(self, plain: Any) -> Any:
        """Undo ``dump``. A field without a key gets its default."""
        if plain is None or not self._options:
            return plain
        if type(plain) is tuple:
            return tuple(map(self.load, plain))
        layout = max(self._options, key=lambda option: len(option.keys & set(plain)))
        given = (entry for entry in layout.entries if entry[1] in plain)
        return layout.record(**{f: inner.load(plain[key]) for f, key, inner in given})


class Layout(OneOf):
    """The key of each field of a dataclass or a named tuple, in the fields' order.

    The key of a field that holds records comes with their layout.
    """

    def __init__(self, record: Any, *keys: str | tuple[str, OneOf]) -> None:
        super().__init__(self)
        pairs = [key if isinstance(key, tuple) else (key, OneOf()) for key in keys]
        self.record, self.keys = record, set(dict(pairs))
        fields = zip(record.__match_args__, pairs, strict=True)
        self.entries = [(field, *pair) for field, pair in fields]
