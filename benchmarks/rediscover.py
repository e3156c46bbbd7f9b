"""Fuzz releases with known padding faults blind, and print what was found as a Markdown table."""

import argparse
import math
import sys
from collections.abc import Iterator, Sequence

from rediscovery import baselines, faults
from rediscovery.measure import Row, measure

from padfuzz.model.errors import PadfuzzError
from padfuzz.report.text import describe


def main() -> int:
    """Returns 0 if every fault that needs no device was found, and else 1."""
    known = {fault.name: fault for fault in faults.load()}
    parser = argparse.ArgumentParser(description=__doc__, epilog=f"Faults: {', '.join(known)}")
    parser.add_argument("names", nargs="*", metavar="NAME", help="a fault; by default all")
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--installed", action="store_true", help="only of installed releases")
    arguments = parser.parse_args()
    if unknown := [name for name in arguments.names if name not in known]:
        parser.error(f"no fault named {unknown[0]}; --help lists them")
    chosen = [known[name] for name in dict.fromkeys(arguments.names or known)]
    chosen = [fault for fault in chosen if fault.installed or not arguments.installed]
    runnable = [fault for fault in chosen if not fault.needs]
    rows = {fault.name: Row(fault, f"needs {fault.needs}") for fault in chosen if fault.needs}
    suites = baselines.collect(arguments.seed)
    for label in dict.fromkeys(fault.bad_backend for fault in runnable):
        group = [fault for fault in runnable if fault.bad_backend == label]
        try:
            measured = measure(group, suites, arguments.seed)
        except PadfuzzError as error:
            measured = [Row(fault, str(error)) for fault in group]
        for row in measured:
            rows[row.fault.name] = row
            print(*_progress(row), sep="\n", file=sys.stderr)
    print(*_table([rows[fault.name] for fault in chosen], list(suites)), sep="\n")
    print("\nDistinct cases:", ", ".join(f"{name} {len(suites[name]):,}" for name in suites))
    return int(not all(rows[fault.name].finding for fault in runnable))


def _progress(row: Row) -> Iterator[str]:
    yield f"{row.fault.name}: {_verdict(row)}"
    for finding in [row.finding] if row.finding else row.others:
        what = "as" if row.finding else "but saw"
        yield f"  {what} {finding.id}: {describe(finding.case)}"


def _table(rows: Sequence[Row], suites: Sequence[str]) -> Iterator[str]:
    heads = ["Fault", "Bad", "Good", "padfuzz", "Cases", "Smallest case", "Cells", *suites]
    yield _line(heads)
    yield "|---" * len(heads) + "|"
    for row in rows:
        fault = row.fault
        found = row.finding
        name = f"[{fault.name}]({fault.link})" if fault.link else fault.name
        cells = [name, " ".join([fault.backend.rpartition("/")[2], *fault.bad[:1]])]
        cells += ["".join(fault.good[:1]), _verdict(row)]
        if found:
            sizes = f"{math.prod(found.case.shape)} ({math.prod(fault.case.shape)})"
            cells += [f"{row.cases:,}", f"`{describe(found.case)}`".replace("|", "→"), sizes]
        else:
            cells += [""] * 3
        yield _line(cells + ["" if row.not_run else _yes(row.baselines[suite]) for suite in suites])
    ran = [row for row in rows if not row.not_run]
    found_by_padfuzz = f"**{sum(bool(row.finding) for row in ran)}**"
    totals = [f"**{sum(row.baselines[suite] for row in ran)}**" for suite in suites]
    yield _line([f"**Found, of {len(ran)}**", "", "", found_by_padfuzz, "", "", "", *totals])


def _verdict(row: Row) -> str:
    if row.not_run:
        return f"not run: {row.not_run}"
    return f"{row.seconds:.1f} s" if row.finding else f"missed in {row.fault.seconds} s"


def _yes(exposed: bool) -> str:
    return "yes" if exposed else "no"


def _line(cells: Sequence[str]) -> str:
    return f"| {' | '.join(cells)} |"


if __name__ == "__main__":
    sys.exit(main())
