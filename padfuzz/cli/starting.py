"""padfuzz init: a wrapper to start from."""

from pathlib import Path
from typing import Annotated

from typer import Argument

from padfuzz.cli.templates import TEMPLATES


def init(
    kind: Annotated[str, Argument(metavar="KIND", help=f"One of {', '.join(TEMPLATES)}.")],
    file: Annotated[
        Path | None, Argument(metavar="[FILE]", help="Default: fuzz_KIND.py, in this folder.")
    ] = None,
) -> None:
    """Write a working wrapper, in which to call your own library."""
    from padfuzz.model.errors import BadInput

    if kind not in TEMPLATES:
        raise BadInput(f"KIND: {kind!r:.40} is not one of {', '.join(TEMPLATES)}")
    file = file or Path(f"fuzz_{kind.replace('-', '_')}.py")
    if file.suffix != ".py":
        raise BadInput(f"{file}: the wrapper's name must end in .py")
    function, source, form = TEMPLATES[kind]
    backend = f"{file}:{function}" if kind == "pad" else f"{form or kind}:{file}:{function}"
    backend = f'"{backend}"' if " " in backend else backend
    try:
        with file.open("x", encoding="utf-8") as stream:
            stream.write(source)
    except FileExistsError:
        raise BadInput(f"{file} exists already; give another name after {kind}") from None
    except OSError as error:
        raise BadInput(f"cannot write {file}: {error.strerror}") from None
    print(f"Wrote {file}. Call your library where it says FILL IN, adjust `supports`, and run:")
    print(f"    padfuzz fuzz -b {backend} --time 30s")
