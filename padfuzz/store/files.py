"""Reading JSON as people save it, and writing files whole or not at all."""

import contextlib
import json
import os
import shutil
import uuid
from decimal import Decimal
from pathlib import Path
from typing import Any

from padfuzz.model.errors import BadInput, PadfuzzError, naming
from padfuzz.model.spelling import Exact

FORMAT = 2  # the newest that this release reads


def read_json(path: Path, most_bytes: int) -> dict[str, Any]:
    """The object in a file of a format that this release knows."""
    with naming(path):
        try:
            if path.stat().st_size > most_bytes:
                raise BadInput(f"larger than the limit of {most_bytes // 2**20} MiB")
            # Given bytes, json tells UTF-8, -16 and -32 apart and skips a byte-order mark.
            data = json.loads(path.read_bytes(), object_pairs_hook=_unique, parse_float=_number)
        except OSError as error:
            raise BadInput(error.strerror) from None
        except RecursionError:
            raise BadInput("nested too deeply") from None
        except json.JSONDecodeError as error:
            cut = " (is the file cut short?)" if error.pos >= len(error.doc.rstrip()) else ""
            raise BadInput(f"not valid JSON: {error}{cut}") from None
        except UnicodeError:
            raise BadInput("not UTF-8 or UTF-16 text") from None
        except ArithmeticError:
            raise BadInput("a number's exponent is out of range") from None
        except ValueError as error:
            raise BadInput(str(error).partition(";")[0]) from None
        if not isinstance(data, dict):
            raise BadInput("expected a JSON object")
        version = data.get("format", 1)
        if type(version) is not int or version < 1:
            raise BadInput(f"format: expected 1 or {FORMAT}, not {version!r:.20}")
        if version > FORMAT:
            raise BadInput(f"format: {version} is newer than this padfuzz reads; upgrade padfuzz")
        return data


def write(path: Path, content: str | bytes | Path, scratch: Path | None = None) -> None:
    """Replace `path` in one step. A Path is copied. On failure, what was there stays."""
    temporary = (scratch or path.parent) / f".{uuid.uuid4().hex}.tmp"
    try:
        with temporary.open("wb") as file:
            if isinstance(content, Path):
                with content.open("rb") as original:
                    shutil.copyfileobj(original, file)
            else:
                file.write(content.encode("utf-8") if isinstance(content, str) else content)
            file.flush()
            os.fsync(file.fileno())
        temporary.replace(path)
    except OSError as error:
        raise PadfuzzError(f"cannot write {path}: {error.strerror}") from None
    finally:
        with contextlib.suppress(OSError):
            temporary.unlink()


def _unique(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    data: dict[str, Any] = {}
    for key, value in pairs:
        if key in data:
            raise ValueError(f"{key:.80}: given twice")
        data[key] = value
    return data


def _number(text: str) -> float:
    number = Exact(text)
    number.digits = Decimal(text)
    return number
