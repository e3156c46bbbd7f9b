"""padfuzz backends: each is opened, to see what it covers or why it is unavailable."""

import json
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

from padfuzz.campaign.session import why_not
from padfuzz.cli.common import console
from padfuzz.execute import spec
from padfuzz.execute.budget import most_resident
from padfuzz.execute.runner import Runner
from padfuzz.model.errors import PadfuzzError
from padfuzz.model.ops import OPS
from padfuzz.model.ops.window import Window
from padfuzz.report.terminal import table, text
from padfuzz.report.text import count, one_line
from padfuzz_backends.registry import BUILTIN


def show(labels: Sequence[str], as_json: bool) -> None:
    specs = spec.parse_all(labels or [*BUILTIN, *spec.plugins()])
    with ThreadPoolExecutor(min(4, most_resident())) as pool:
        rows = dict(zip((one.label for one in specs), pool.map(_probe, specs)))
    if as_json:
        print(json.dumps(rows, indent=1))
        return
    grid = table("backend", "version", "device", "what it covers, or why it is unavailable")
    for label, row in rows.items():
        name = text(label + ("" if row["default"] else " *"), "bold" if row["available"] else "dim")
        what = text(_covers(row)) if row["available"] else text(one_line(row["reason"]), "dim")
        grid.add_row(name, text(row["version"] or "unavailable"), text(row["device"] or ""), what)
    console().print(grid, text("* runs only when named with -b", "dim"))


def _covers(row: dict[str, Any]) -> str:
    parts = []
    if "pad" in row["ops"]:
        parts.append(f"pad ({', '.join(row['modes'])})")
    parts += [name for name in row["ops"] if issubclass(OPS[name], Window)]
    if len(row["ops"]) > 1:
        parts.append("chains")
    parts.append(count(len(row["dtypes"]), "dtype"))
    return ", ".join(parts)


def _probe(one: spec.Spec) -> dict[str, Any]:
    row = {"name": one.label, "default": one.target in BUILTIN and BUILTIN[one.target].default}
    try:
        with Runner(one) as runner:
            about = runner.environment
            contract = runner.contract
    except PadfuzzError as why:
        return {
            **row,
            "available": False,
            "version": None,
            "device": None,
            "reason": why_not(one, str(why)),
        }
    return {
        **row,
        "available": True,
        "version": about.version,
        "device": about.device,
        "modes": list(contract.modes),
        "dtypes": list(contract.dtypes),
        "ops": list(contract.ops or ["pad"]),
    }
