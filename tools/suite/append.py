"""Append to the suite's data file whatever it lacks. No line that it has is ever changed.

python -m tools.suite.append --seed 2 [--ops conv,conv-transpose]
"""

import argparse
import json
import lzma
import random
from collections import defaultdict
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple

from padfuzz.model.case import Case
from padfuzz.suite import Group, encoding
from padfuzz.suite.cases import DATA_FILE, Suite, read_lines
from tools.suite import backward, draw, models, pairs, settings, traits

# Geometries among which pairs are sought. Pads have the most traits, and the rarest pairs.
_GEOMETRIES = 3_000
_PAD_GEOMETRIES = 12_000


class Addition(NamedTuple):
    case: Case
    group: Group
    architecture: str


Key = Callable[[Addition], object]
_STRATA: Sequence[Key] = (
    lambda one: one.group,
    lambda one: one.case.names,
    lambda one: one.case.mode,
    lambda one: one.case.dtype,
)


def additions(
    present: Sequence[Case], random_cases: int, seed: str, ops: Sequence[str] = ()
) -> list[Addition]:
    """Each step sees the cases of the steps before it, and adds none of them again.

    With `ops`, it seeks only the settings and pairs of those operators, which is much quicker.
    """
    added: list[Addition] = []
    cases = list(present)
    seen = set(present)

    def add(case: Case, architecture: str = "") -> None:
        if case not in seen:
            group = Group.MODELS if architecture else traits.group(case)
            added.append(Addition(case, group, architecture))
            cases.append(case)
            seen.add(case)

    def step(name: str, new: Iterable[Case]) -> None:
        before = len(added)
        for case in list(new):
            add(case)
        print(f"{name}: {len(added) - before} cases", flush=True)

    for case, architecture in models.cases():
        add(case, architecture)
    print(f"models: {len(added)} cases", flush=True)
    step("at random", draw.at_random(random_cases, seed))
    if not ops:
        step("special fills", draw.special_fills(cases, seed))
        step("long axes", draw.long_axes(cases, seed))
        step("chains by fill", draw.chains_by_fill(cases, seed))
        step("few channels", draw.few_channels(cases, seed))
    step("backward passes", backward.cases(cases, seed))
    for op in ops or draw.SINGLE_OPS:
        step(f"single settings of {op}", settings.one_at_a_time(op, cases, seed))
        drawn = draw.geometries(op, _PAD_GEOMETRIES if op == "pad" else _GEOMETRIES, seed)
        # The narrowest contracts go first, since their cases count for the widest too.
        for library, pairing in reversed(pairs.pairings(op).items()):
            rng = random.Random(f"{seed} {op} {library}")
            step(f"pairs of {op} in {library}", pairing.completed(cases, drawn, rng))
            step(f"rare pairs of {op} in {library}", pairing.stragglers(cases, f"{seed} {library}"))
    return added


def interleaved(added: Iterable[Addition], rng: random.Random) -> list[Addition]:
    """In an order of which any prefix is a fair sample."""
    return _spread(added, _STRATA, rng)


def _spread(added: Iterable[Addition], keys: Sequence[Key], rng: random.Random) -> list[Addition]:
    """The cases that share the first key lie evenly apart, and are ordered by the other keys."""
    if not keys:
        members = list(added)
        return rng.sample(members, len(members))
    strata: dict[object, list[Addition]] = defaultdict(list)
    for one in added:
        strata[keys[0](one)].append(one)
    places: list[tuple[float, Addition]] = []
    for members in strata.values():
        offset = rng.random()
        for at, one in enumerate(_spread(members, keys[1:], rng)):
            places.append(((at + offset) / len(members), one))
    return [one for _, one in sorted(places, key=lambda place: place[0])]


def line(one: Addition) -> bytes:
    fields = {"group": one.group, "case": encoding.encode(one.case)}
    if one.architecture:
        fields["architecture"] = one.architecture
    return json.dumps(fields, separators=(",", ":"), allow_nan=False).encode() + b"\n"


def append(path: Path, added: Iterable[Addition]) -> None:
    """As a further xz stream, so the bytes that the file has stay as they are."""
    text = b"".join(map(line, added))
    if text:
        with path.open("ab") as file:
            file.write(lzma.compress(text, preset=9 | lzma.PRESET_EXTREME))


def main() -> None:
    parser = argparse.ArgumentParser(description="Append to the suite whatever it lacks.")
    parser.add_argument("--seed", required=True, help="use another one for each release")
    parser.add_argument("--random", type=int, default=0, help="cases to add at random")
    parser.add_argument("--ops", default="", help="seek settings and pairs only for these, as a,b")
    parser.add_argument("--file", type=Path, default=DATA_FILE)
    args = parser.parse_args()
    ops = [name for name in args.ops.split(",") if name]
    if not set(ops) <= set(draw.SINGLE_OPS):
        parser.error(f"--ops takes some of {', '.join(draw.SINGLE_OPS)}")
    lines = read_lines(args.file) if args.file.exists() else []
    added = additions([one.case for one in Suite(lines)], args.random, args.seed, ops)
    append(args.file, interleaved(added, random.Random(args.seed)))
    print(f"{args.file} had {len(lines):,} cases, and now has {len(lines) + len(added):,}.")


if __name__ == "__main__":
    main()
