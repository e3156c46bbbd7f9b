"""How a blind search shares its time with triage: `python benchmarks/sharing.py NAME SECONDS`."""

import sys

from padfuzz.campaign.messages import Setup, Task, TriageQueue
from padfuzz.campaign.searcher import Searcher
from padfuzz.execute import spec
from padfuzz.execute.budget import TASK, Budget
from padfuzz.execute.runner import Runner
from padfuzz.triage.cause import Cause

name, budget = sys.argv[1], Budget().lasting(float(sys.argv[2]))
with Runner(spec.parse(name), budget) as runner:
    searcher, queue, compared = Searcher(runner, Setup(name, "1 0")), TriageQueue(), 0
    causes: list[Cause] = []
    while budget.left() > 0:
        done = searcher.work(Task(TASK, None, causes, queue, {}))
        queue, causes, compared = done.queue, done.causes, compared + done.tally.compared
share = searcher.triaged / (searcher.triaged + searcher.searched)
print(f"{name}: {compared:,} compared, {len(causes)} findings; triage took {share:.0%}")
