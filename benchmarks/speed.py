"""padfuzz beside a plain Hypothesis loop: `python benchmarks/speed.py [SECONDS]`."""

import json
import subprocess
import sys
from pathlib import Path

import timing

SECONDS = float(sys.argv[1]) if sys.argv[1:] else 120
FAST = ["-b", "torch-cpu,onnxruntime", f"--time={SECONDS}"]


def plain(library: str) -> tuple[float, float]:
    """Cases and geometries a second. The loop's start-up is left out, in its favour."""
    script = Path(__file__).with_name("plain_loop.py")
    command = [sys.executable, str(script), str(SECONDS / 4), library]
    counts = json.loads(timing.pinned(command, 1, stdout=subprocess.PIPE).communicate()[0])
    rates = counts["compared"] / counts["seconds"], counts["geometries"] / counts["seconds"]
    row(f"plain loop, {library}", 1, *rates, counts["first"])
    return rates


def padfuzz(name: str, arguments: list[str], cores: int) -> tuple[float, float]:
    timed = timing.fuzz([*arguments, f"--jobs={cores}"], cores)
    rates = timed.rate("compared"), timed.rate("geometries")
    row(f"padfuzz, {name}", cores, *rates, min(timed.found, default=None))
    return rates


def row(name: str, cores: int, cases: float, geometries: float, first: float | None) -> None:
    found = "none" if first is None else f"{first:.1f} s"
    print(f"| {name} | {cores} | {cases:,.1f} | {geometries:,.1f} | {found} |", flush=True)


print(
    "| Run | Cores | Distinct cases/s | Distinct geometries/s | First finding |\n"
    + "|---" * 5
    + "|"
)
loop = plain("torch+onnxruntime")
one, two = padfuzz("torch+onnxruntime", FAST, 1), padfuzz("torch+onnxruntime", FAST, 2)
jax_loop, jax = plain("jax"), padfuzz("jax", ["-b", "jax", f"--time={SECONDS}"], 1)
print(
    f"\nOne core over the loop: {one[0] / loop[0]:.1f}x cases, {one[1] / loop[1]:.1f}x geometries"
)
print(f"Two cores over one: {two[0] / one[0]:.2f}x")
print(f"JAX, over the plain loop: {jax[1] / jax_loop[1]:.1f}x geometries")
