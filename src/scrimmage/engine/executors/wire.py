"""Jobs and results as bytes: MessagePack, with arrays and blobs as extensions. No pickle."""

from collections.abc import Callable, Container
from typing import Any, BinaryIO, TypeVar

import msgspec
import numpy as np

from scrimmage.core.blob import Blob

T = TypeVar("T")
Fetch = Callable[[str], Blob]
_ARRAY, _BLOB, _BLOB_NAME = 1, 2, 3
_DTYPES = ("bool", "uint8", "int8", "int16", "int32", "int64", "float16", "float32", "float64")


def encode(message: Any, is_known: Callable[[Blob], bool]) -> bytes:
    """Blobs that the other side is known to have go by name."""

    def extend(value: Any) -> Any:
        if isinstance(value, Blob):
            return msgspec.msgpack.Ext(*((_BLOB_NAME, value.name.encode()) if is_known(value) else (_BLOB, value.data)))
        if isinstance(value, np.ndarray):
            data = np.ascontiguousarray(value).reshape(-1).view(np.uint8).data
            return msgspec.msgpack.Ext(_ARRAY, msgspec.msgpack.encode((value.dtype.name, value.shape, data)))
        raise NotImplementedError(f"A {type(value).__name__} cannot be part of a job or a result.")

    return msgspec.msgpack.encode(message, enc_hook=extend)


def decode(data: bytes, kind: type[T], find: Callable[[Blob | str], Blob]) -> T:
    """`find` is given each blob, or its name where only that was sent."""

    def extension(code: int, payload: memoryview) -> Any:
        if code == _ARRAY:
            dtype, shape, raw = msgspec.msgpack.decode(payload, type=tuple[str, tuple[int, ...], bytearray])
            if dtype not in _DTYPES or min(shape, default=0) < 0:
                raise ValueError("an array has an unknown dtype or shape")
            return np.frombuffer(raw, dtype).reshape(shape)
        if code not in (_BLOB, _BLOB_NAME):
            raise ValueError(f"there is no extension {code}")
        return find(Blob(bytes(payload)) if code == _BLOB else bytes(payload).decode())

    return msgspec.msgpack.decode(data, type=kind, ext_hook=extension)


class Link:
    """One end of a conversation of jobs and answers, in which a blob that both ends hold goes by name.

    Both ends hold the blobs of each lane's latest job and latest answer, so they agree without asking.
    """

    def __init__(self) -> None:
        self._latest: dict[Any, dict[str, Blob]] = {}

    def _held(self, name: str) -> Blob | None:
        return next((blobs[name] for blobs in self._latest.values() if name in blobs), None)

    def pack(self, message: Any, topic: Any, shelved: Container[str] = ()) -> bytes:
        """The other end can fetch `shelved` blobs by itself."""
        blobs: dict[str, Blob] = {}

        def is_known(blob: Blob) -> bool:
            blobs[blob.name] = blob
            return blob.name in shelved or bool(self._held(blob.name))

        data = encode(message, is_known)
        self._latest[topic] = blobs
        return data

    def unpack(self, data: bytes, kind: type[T], topic: Callable[[T], Any], fetch: Fetch | None = None) -> T:
        blobs: dict[str, Blob] = {}

        def find(sent: Blob | str) -> Blob:
            blob = (self._held(sent) or (fetch and fetch(sent))) if isinstance(sent, str) else sent
            assert blob
            return blobs.setdefault(blob.name, blob)

        message = decode(data, kind, find)
        self._latest[topic(message)] = blobs
        return message


def send(pipe: BinaryIO, data: bytes) -> None:
    pipe.write(len(data).to_bytes(8, "little"))
    pipe.write(data)
    pipe.flush()


def receive(pipe: BinaryIO) -> bytes:
    size = pipe.read(8)
    data = pipe.read(int.from_bytes(size, "little")) if len(size) == 8 else None
    if data is None or len(data) < int.from_bytes(size, "little"):
        raise EOFError
    return data
