"""A compiler's search with many cases to a program, and with one for each.

`python benchmarks/compilers.py [NAME]...` runs the same cases both ways.
"""

import sys
import time

from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.generate.stream import Stream
from padfuzz.model.support import obligation
from padfuzz.store import corpus
from padfuzz_backends.adapter import TOGETHER

print("| Backend | Cases | Seconds, alone | Together | Ratio |\n" + "|---" * 5 + "|")
entries = corpus.read([corpus.builtin()]).entries
for name in sys.argv[1:] or ("torch-mlir", "iree", "tvm", "torch-compile"):
    known = [e.known.trigger for e in entries if e.known and e.known.backend == name]
    with Runner(spec.parse(name)) as runner:
        stream, cases, alone = Stream(runner.contract, "1"), [], 0.0
        stream.steering.known = list(filter(None, known))
        runner.trial(next(iter(stream)))
        # A search packs only the cases that are likely to pass, so only those that do count.
        for case in stream:
            if len(cases) == runner.batch:
                break
            if obligation(case, runner.contract) and stream.steering.risk(case) < 1:
                start = time.monotonic()
                stream.steering.note(trial := runner.trial(case))
                if trial.passed:
                    cases.append(case)
                    alone += time.monotonic() - start
        runner.refresh()
        start = time.monotonic()
        trials = runner.some(cases, bulk=True, packed=len(cases))
        together = time.monotonic() - start
    shared = f"{len(trials)}, {sum(trial.outcome.tag == TOGETHER for trial in trials)} packed"
    print(
        f"| {name} | {shared} | {alone:.0f} | {together:.1f} | {alone / together:.1f} |", flush=True
    )
