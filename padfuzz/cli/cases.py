"""The case that a command's flags describe."""

import re
from collections.abc import Sequence
from typing import Any

from padfuzz.model import ops, spelling
from padfuzz.model.case import Case
from padfuzz.model.errors import BadInput, naming


def from_flags(
    shape: str | None,
    mode: str | None,
    dtype: str | None,
    value: str | None,
    orders: dict[str, str | None],
    operators: Sequence[str] = (),
    data: str | None = None,
    observe: str | None = None,
) -> Case:
    given = {flag: text for flag, text in orders.items() if text is not None}
    pads = bool(given or mode or value or not operators)
    if shape is not None and len(given) == 1 and mode is None:
        raise BadInput(f"{next(iter(given))} needs --mode, such as --mode constant")
    if shape is None or (pads and (mode is None or len(given) != 1)):
        raise BadInput(
            "give a case file, a model, or --shape with --op, or with --mode and one of "
            + ", ".join(orders)
        )
    sizes = spelling.integers("--shape", shape)
    name = spelling.dtype(dtype or "float32")
    Case((), (), dtype=name)  # names a bad dtype before the fill is read for it
    content: Any = (data or "ramp").strip().lower()
    if not content.isalpha() or content in ("nan", "inf"):
        content = [
            spelling.scalar("--data", word, name) for word in re.findall(r"[^\s,\[\]]+", content)
        ]
    with naming("--op"):
        chain = list(map(ops.from_text, operators))
    seen = (observe or "values").strip().lower()
    if not pads:
        return Case(sizes, dtype=name, data=content, ops=chain, observe=seen)
    fill = spelling.scalar("--value", value or "0", name)
    pairs = spelling.pads(*given.popitem(), len(sizes))
    pad = Case(sizes, pairs, spelling.mode(mode or ""), name, fill, content)
    if not chain and not observe:
        return pad
    return Case(sizes, dtype=name, data=content, ops=[*pad.ops, *chain], observe=seen)
