"""The protocol between padfuzz and a worker: frames of JSON followed by raw bytes.

Jobs go to a worker as a pickle of plain Python values, since pickled arrays would not cross NumPy
versions. Nothing that comes back is a pickle: a library may have corrupted the worker.
"""

from __future__ import annotations

import json
import os
import pickle
import struct
from typing import IO, Any

PRINTED = b"\0padfuzz: that is all that the case printed\n"
SIZES = struct.Struct("<IQ")
_encode = json.JSONEncoder(separators=(",", ":"), check_circular=False).encode


def head(header: Any, size: int) -> bytes:
    """What precedes a frame's raw bytes."""
    text = b"null" if header is None else _encode(header).encode()
    return SIZES.pack(len(text), size) + text


def pack(jobs: list[Any]) -> bytes:
    return pickle.dumps(jobs, protocol=4)  # which every supported Python reads


def unpack(blob: bytes) -> list[Any]:
    jobs: list[Any] = pickle.loads(blob)
    return jobs


def write(stream: IO[bytes], header: Any, blob: bytes = b"") -> None:
    stream.write(head(header, len(blob)))
    stream.write(blob)
    stream.flush()


def read(stream: IO[bytes]) -> tuple[Any, bytes]:
    """Block for one frame. Raises EOFError once the other side is gone."""
    text_size, blob_size = SIZES.unpack(_exactly(stream, SIZES.size))
    return json.loads(_exactly(stream, text_size)), _exactly(stream, blob_size)


def take(buffer: bytearray) -> list[tuple[Any, bytes]]:
    """Remove and return the whole frames at the front of `buffer`."""
    texts = []
    blobs = []
    at = 0
    with memoryview(buffer) as data:
        while len(data) - at >= SIZES.size:
            text_size, blob_size = SIZES.unpack_from(data, at)
            blob = at + SIZES.size + text_size
            if blob + blob_size > len(data):
                break
            texts.append(data[at + SIZES.size : blob].tobytes())
            at = blob + blob_size
            blobs.append(data[blob:at].tobytes())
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
