"""Many cases to a program, beside one for each: `python benchmarks/compilers.py [NAME]...`."""

import itertools
import sys
import time

from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.generate.stream import Stream
from padfuzz.model.support import obligation
from padfuzz.store import corpus

ALONE = 12  # cases

print("| Backend | Cases a second, alone | Together | Ratio |\n" + "|---" * 4 + "|")
entries = corpus.read([corpus.builtin()]).entries
for name in sys.argv[1:] or ("torch-mlir", "iree", "tvm", "torch-compile"):
    known = [e.known.trigger for e in entries if e.known and e.known.backend == name]
    with Runner(spec.parse(name)) as runner:
        # Cases that may be refused, or that a known fault strikes, always run alone.
        drawn = (c for c in Stream(runner.contract, "1") if obligation(c, runner.contract))
        sound = (c for c in drawn if not any(t and t.holds(c) for t in known))
        cases = list(itertools.islice(sound, runner.batch))
        runner.trial(next(sound))
        start = time.monotonic()
        together = len(runner.some(cases, bulk=True)) / (time.monotonic() - start)
        start = time.monotonic()
        alone = len(runner.trials(cases[:ALONE])) / (time.monotonic() - start)
    print(f"| {name} | {alone:.1f} | {together:.1f} | {together / alone:.1f} |", flush=True)
