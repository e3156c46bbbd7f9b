"""What a fast, a medium and a slow backend each get. The slower a run, the fewer are made."""

import sys
from dataclasses import dataclass

MIB = 2**20
_UNLIMITED = sys.maxsize


@dataclass(frozen=True)
class Effort:
    # Running
    batch: int  # cases that are sent to a worker at once
    suite_batch: int  # cases of the suite in one task
    searchers: int  # at most, since compilers are heavy on memory
    memory: int  # that one case may allocate
    short_memory: int  # and while a failure is shrunk
    # Generating
    turns_per_huge: int  # for each huge case
    pads_per_sibling: int  # for each case that repeats a pad's geometry
    # Sound code may take a step for each period of a pad, and a compiler unrolls those steps.
    most_periods: int
    # Triage
    shrink_runs: int
    lost_support_shrink_runs: int  # on a case that only the baseline supports
    flaky_runs: int  # further ones, for enough failures to compare their outputs
    earlier_calls: int  # of a worker, that are searched for those that a failure needs
    example_tries: int  # everyday cases, and likewise workarounds
    variations: int  # of a finding's case, for its title and its table
    steps: int  # from a smallest case, in search of the other findings of its group
    trigger_rounds: int
    trigger_cases: int  # in each round
    trigger_hints: int  # failures from the search that a trigger starts from
    kept_passes: int  # in a record
    runs_before_fixed: int  # of fresh cases, before a bug counts as fixed
    # A baseline may be flaky, so it gets further runs of any failure, and more before a finding.
    baseline_runs: int
    thorough_baseline_runs: int
    # The suite. A flaky bug may fail twice running, so some new failures get further runs.
    suite_sample_runs: int
    suite_varying_runs: int  # of a case whose results vary
    suite_thorough_runs: int  # of a case whose verdict depends on what it never does


EFFORT = {
    "fast": Effort(
        batch=256,
        suite_batch=500,
        searchers=_UNLIMITED,
        memory=2048 * MIB,
        short_memory=256 * MIB,
        turns_per_huge=300,
        pads_per_sibling=4,
        most_periods=1000,
        shrink_runs=3000,
        lost_support_shrink_runs=600,
        flaky_runs=100,
        earlier_calls=_UNLIMITED,
        example_tries=16,
        variations=80,
        steps=48,
        trigger_rounds=4,
        trigger_cases=130,
        trigger_hints=32,
        kept_passes=40,
        runs_before_fixed=150,
        baseline_runs=3,
        thorough_baseline_runs=100,
        suite_sample_runs=3,
        suite_varying_runs=12,
        suite_thorough_runs=200,
    ),
    "medium": Effort(
        batch=8,
        suite_batch=250,
        searchers=3,
        memory=4096 * MIB,
        short_memory=2048 * MIB,
        turns_per_huge=50,
        pads_per_sibling=4,
        most_periods=24,
        shrink_runs=500,
        lost_support_shrink_runs=60,
        flaky_runs=20,
        earlier_calls=256,
        example_tries=10,
        variations=32,
        steps=12,
        trigger_rounds=2,
        trigger_cases=24,
        trigger_hints=6,
        kept_passes=10,
        runs_before_fixed=12,
        baseline_runs=1,
        thorough_baseline_runs=20,
        suite_sample_runs=1,
        suite_varying_runs=6,
        suite_thorough_runs=40,
    ),
    "slow": Effort(
        batch=1,
        suite_batch=20,
        searchers=1,
        memory=6144 * MIB,
        short_memory=6144 * MIB,
        turns_per_huge=20,
        pads_per_sibling=16,
        most_periods=24,
        shrink_runs=200,
        lost_support_shrink_runs=20,
        flaky_runs=6,
        earlier_calls=16,
        example_tries=4,
        variations=12,
        steps=3,
        trigger_rounds=1,
        trigger_cases=10,
        trigger_hints=6,
        kept_passes=5,
        runs_before_fixed=4,
        baseline_runs=1,
        thorough_baseline_runs=8,
        suite_sample_runs=0,
        suite_varying_runs=3,
        suite_thorough_runs=12,
    ),
}
