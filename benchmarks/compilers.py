"""Many cases to a program, beside one for each: `python benchmarks/compilers.py [NAME]...`."""

import itertools
import sys
import time

from padfuzz.campaign.packing import packs_in_search
from padfuzz.execute import spec
from padfuzz.execute.runner import Runner
from padfuzz.generate.stream import Stream
from padfuzz.model.judge import FATAL
from padfuzz.model.support import obligation
from padfuzz.store import corpus
from padfuzz_backends.adapter import TOGETHER

ALONE = 45  # seconds, which also teach the stream what the backend refuses

print("| Backend | Cases a second, alone | Together | Ratio | Packed |\n" + "|---" * 5 + "|")
entries = corpus.read([corpus.builtin()]).entries
for name in sys.argv[1:] or ("torch-mlir", "tvm", "openvino"):
    known = [e.known for e in entries if e.known and e.known.backend == name]
    # A search would skip these, or run them alone.
    avoided = [r.trigger for r in known if r.trigger and (r.trigger.exact or r.kind in FATAL)]
    with Runner(spec.parse(name)) as runner:
        stream = Stream(runner.contract, "1")
        owed = (case for case in stream if obligation(case, runner.contract))
        drawn = (case for case in owed if not any(trigger.holds(case) for trigger in avoided))
        runner.trial(next(drawn))
        end = time.monotonic() + ALONE
        passing = []
        while (start := time.monotonic()) < end:
            trial = runner.trial(case := next(drawn))
            if trial.passed:
                passing.append(time.monotonic() - start)
            stream.note(case, trial)
        some = itertools.islice(drawn, 200 * runner.batch)
        likely = (
            case
            for case in some
            if stream.is_safe(case) and packs_in_search(case, runner.contract, faults=())
        )
        cases = list(itertools.islice(likely, runner.batch))
        start = time.monotonic()
        trials = runner.some(cases, bulk=True, packed=len(cases))
        alone = len(passing) / sum(passing)
        together = len(trials) / (time.monotonic() - start)
    packed = f"{sum(trial.outcome.tag == TOGETHER for trial in trials)} of {len(cases)}"
    print(
        f"| {name} | {alone:.2f} | {together:.2f} | {together / alone:.1f} | {packed} |", flush=True
    )
