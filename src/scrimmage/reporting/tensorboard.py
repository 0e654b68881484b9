"""TensorBoard's event records, for scalars. Its own writer is slow to import, and cannot take back a step."""

import mmap
import struct
import time
from collections.abc import Mapping


def _crc_of_byte(value: int) -> int:
    for _ in range(8):
        value = value >> 1 ^ (0x82F63B78 if value & 1 else 0)
    return value


_CRC_32C = [_crc_of_byte(value) for value in range(256)]
_LARGEST = 3.4e38


def _checksum(data: bytes) -> bytes:
    crc = 0xFFFFFFFF
    for byte in data:
        crc = _CRC_32C[(crc ^ byte) & 0xFF] ^ crc >> 8
    crc ^= 0xFFFFFFFF
    return struct.pack("<I", ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF)


def _varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + _varint(value >> 7)


def _field(number: int, data: bytes) -> bytes:
    return bytes([number << 3 | 2]) + _varint(len(data)) + data


def _record(step: int, body: bytes) -> bytes:
    event = struct.pack("<Bd", 1 << 3 | 1, time.time()) + bytes([2 << 3]) + _varint(step) + body
    length = struct.pack("<Q", len(event))
    return length + _checksum(length) + event + _checksum(event)


def whole_part(data: mmap.mmap) -> int:
    """The bytes up to the end of the last whole record."""
    end = 0
    while (length := int.from_bytes(data[end : end + 8], "little")) and end + length + 16 <= len(data):
        end += length + 16
    return end


def header() -> bytes:
    return _record(0, _field(3, b"brain.Event:2"))


def scalars(step: int, values: Mapping[str, float]) -> bytes:
    summary = b"".join(
        _field(1, _field(1, tag.encode()) + struct.pack("<Bf", 2 << 3 | 5, min(max(value, -_LARGEST), _LARGEST)))
        for tag, value in values.items()
    )
    return _record(step, _field(5, summary))
