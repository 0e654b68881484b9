"""Typed state, and the plain data that a checkpoint stores it as."""

from typing import Any, Self

import msgspec


class Stored(msgspec.Struct):
    """A field's name is its stored name, and so a part of the format. To rename one, keep that in `field(name=)`."""

    def save(self) -> dict[str, Any]:
        """Nested dicts and lists that share its arrays and blobs. What is typed as Any is taken as it is."""
        return {
            stored: _plain(getattr(self, name))
            for name, stored in zip(self.__struct_fields__, self.__struct_encode_fields__, strict=True)
        }

    @classmethod
    def load(cls, saved: dict[str, Any] | None) -> Self:
        """Checks the types of what `save` gave. Without any, it has its defaults."""
        return msgspec.convert(saved or {}, cls)


def _plain(value: Any) -> Any:
    if isinstance(value, list):
        return [_plain(item) for item in value]
    if isinstance(value, dict) and any(isinstance(item, Stored) for item in value.values()):
        return {key: _plain(item) for key, item in value.items()}
    return value.save() if isinstance(value, Stored) else value
