"""The protocol between padfuzz and a worker: frames of JSON followed by raw bytes.

Pickled arrays would not cross NumPy versions.
"""

from __future__ import annotations

import json
import os
import struct
from typing import IO, Any

SIZES = struct.Struct("<IQ")
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def frame(header: Any, blob: bytes = b"") -> bytes:
    text = _encode(header).encode()
    return SIZES.pack(len(text), len(blob)) + text + blob


def write(stream: IO[bytes], header: Any, blob: bytes = b"") -> None:
    stream.write(frame(header, blob))
    stream.flush()


def read(stream: IO[bytes]) -> tuple[Any, bytes]:
    """Block for one frame. Raises EOFError once the other side is gone."""
    text_size, blob_size = SIZES.unpack(_exactly(stream, SIZES.size))
    return json.loads(_exactly(stream, text_size)), _exactly(stream, blob_size)


def take(buffer: bytearray) -> list[tuple[Any, bytes]]:
    """Remove and return the whole frames at the front of `buffer`."""
    texts, blobs, at = [], [], 0
    while len(buffer) - at >= SIZES.size:
        text_size, blob_size = SIZES.unpack_from(buffer, at)
        text = at + SIZES.size
        blob = text + text_size
        if blob + blob_size > len(buffer):
            break
        at = blob + blob_size
        texts.append(buffer[text:blob])
        blobs.append(bytes(buffer[blob:at]))
    del buffer[:at]
    return list(zip(json.loads(b"[" + b",".join(texts) + b"]"), blobs))


def take_stdio() -> tuple[IO[bytes], IO[bytes]]:
    """Move the protocol off descriptors 0 and 1, which libraries read and write at will."""
    requests, replies = os.fdopen(os.dup(0), "rb"), os.fdopen(os.dup(1), "wb")
    os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
    os.dup2(2, 1)
    return requests, replies


def _exactly(stream: IO[bytes], size: int) -> bytes:
    data = stream.read(size)
    if len(data) < size:
        raise EOFError
    return data
