"""padfuzz backends and padfuzz cache: the commands about this machine."""

from typing import Annotated

import typer
from typer import Argument, Option

from padfuzz.cli.common import Backends, console

cache = typer.Typer(help="List or clear the environments built for NAME==version.")


def root(
    context: typer.Context,
    version: Annotated[bool, Option("--version", help="Show the version.")] = False,
) -> None:
    if version:
        import importlib.metadata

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
    from padfuzz.cli import listing

    listing.show(backend or [], as_json)


@cache.command("list")
def cache_list() -> None:
    """Show the cached environments and their sizes."""
    from padfuzz.releases import cache as environments
    from padfuzz.report.terminal import table, text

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
    from padfuzz.execute import spec
    from padfuzz.model.errors import BadInput
    from padfuzz.releases import cache as environments
    from padfuzz_backends.registry import BUILTIN

    specs = spec.parse_all(names or [])
    if odd := next((one for one in specs if one.target not in BUILTIN or one.python), None):
        raise BadInput(f"{odd.label} has no cached environments")
    chosen = [(one.name, one.release) for one in specs] or [("", "")]
    removed = [size for name, release in chosen for _, size in environments.clear(name, release)]
    print(f"Removed {len(removed)} environments, {sum(removed) / 1e6:,.0f} MB.")
