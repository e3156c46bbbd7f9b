"""padfuzz backends and padfuzz cache: the commands about this machine."""

import importlib.metadata
import json
from concurrent.futures import ThreadPoolExecutor
from typing import Annotated, Any

import typer
from typer import Argument, Option

from padfuzz.campaign.session import why_not
from padfuzz.cli.common import Backends, console
from padfuzz.execute import spec
from padfuzz.execute.budget import most_resident
from padfuzz.execute.runner import Runner
from padfuzz.model.errors import BadInput, PadfuzzError
from padfuzz.model.ops import OPS
from padfuzz.model.ops.window import Window
from padfuzz.releases import cache as environments
from padfuzz.report.terminal import table, text
from padfuzz.report.text import count, one_line
from padfuzz_backends.registry import BUILTIN

cache = typer.Typer(help="List or clear the environments built for NAME==version.")


def root(
    context: typer.Context,
    version: Annotated[bool, Option("--version", help="Show the version.")] = False,
) -> None:
    if version:
        print(f"padfuzz {importlib.metadata.version('padfuzz')}")
        raise typer.Exit
    if context.invoked_subcommand is None:
        print(context.get_help())
        raise typer.Exit(2)


def backends(
    backend: Backends = None,
    as_json: Annotated[bool, Option("--json", help="As an object keyed by name.")] = False,
) -> None:
    """List the backends, and why any is unavailable."""
    specs = spec.parse_all(backend or [*BUILTIN, *spec.plugins()])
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
    pads = [f"pad ({', '.join(row['modes'])})"] * ("pad" in row["ops"])
    windows = [name for name in row["ops"] if issubclass(OPS[name], Window)]
    chains = ["chains"] * (len(row["ops"]) > 1)
    return ", ".join([*pads, *windows, *chains, count(len(row["dtypes"]), "dtype")])


def _probe(one: spec.Spec) -> dict[str, Any]:
    row = {"name": one.label, "default": one.target in BUILTIN and BUILTIN[one.target].default}
    try:
        with Runner(one) as runner:
            about, contract = runner.environment, runner.contract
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


@cache.command("list")
def cache_list() -> None:
    """Show the cached environments and their sizes."""
    grid = table("backend", "MB", "", numbers=range(1, 2))
    for slot in environments.entries():
        state = "" if slot.ready else "unfinished"
        grid.add_row(text(f"{slot.name}=={slot.release}"), f"{slot.size / 1e6:,.0f}", state)
    console().print(grid if grid.rows else "The cache is empty.")
    console().print(text(f"In {environments.root()}"), soft_wrap=True)


@cache.command("clear")
def cache_clear(
    names: Annotated[
        list[str] | None, Argument(metavar="[BACKEND]...", help="Default: all.")
    ] = None,
) -> None:
    """Remove cached environments: all, those of a backend, or one release."""
    specs = spec.parse_all(names or [])
    if odd := next((one for one in specs if one.target not in BUILTIN or one.python), None):
        raise BadInput(f"{odd.label} has no cached environments")
    chosen = [(one.name, one.release) for one in specs] or [("", "")]
    removed = [size for name, release in chosen for _, size in environments.clear(name, release)]
    print(f"Removed {len(removed)} environments, {sum(removed) / 1e6:,.0f} MB.")
