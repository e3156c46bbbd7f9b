"""From a discrepancy to a fault: shrink it, name it, and tell it from those already found.

Triage runs nothing itself. Each job is a generator that yields a `Request` for some cases and is
sent their trials (`steps.py`), so the search can go on between any two runs. `triage.py` lists the
jobs that are due, and `jobs.py` is the one place that shares out runs among them.

An example, from a search of `corners_left_zero` in `tests/planted/kernels.py` with seed 1:

1. **File** (`filing.py`). The search draws a channels-last uint64 tensor of shape [2, 1, 31], pads
   it by (0, 0), (1, 1) and (19, 1) in mode wrap, and gets wrong values. No fault explains that yet,
   so the failure waits in the bucket of its signature, "pad wrap values wrong-values".
2. **Trace** (`trace.py`). A job takes the bucket's simplest failure. A chain would first be taken
   apart (`parts.py`). `shrink.py` then tries the smaller cases of `passes.py`, and
   `investigation.py` is its predicate: it says whether each is still this fault. It ends at a
   float32 tensor of shape [1, 1], padded by (0, 1) and (0, 1) in mode edge. `diagnose.py` looks for
   a known mistake that predicts the output, and here finds none. `confirm.py` sees the failure
   again in a fresh worker.
3. **Enter** (`resolve.py`). No fault has that case's key, so it becomes a new `Fault`, which
   `naming.py` calls "kernels-corners-left-zero-edge-wrong-values-adc8c1". The bucket's failures are
   counted as its own (`counting.py`), and the campaign publishes a finding.
4. **Complete** (`complete.py`). `assess.py` finds an everyday case that fails too, of shape
   [1, 16, 32, 32]. `linking.py` changes one thing at a time, to find the other findings of its
   group. `mapping.py` runs cases nearby and learns the trigger "not constant; both of the last two
   axes padded". All 64 fresh cases inside it fail, and none of 43 outside. From now on the fault
   explains such failures, and they are counted with no further runs.
5. **Look again** (`bucket.py`, `audit.py`). A second fault may hide behind the first. So a bucket
   is reopened for failures that no trigger explains, and a few explained ones are traced too.

A record of the corpus becomes a `Fault` without steps 1 to 4: `review.py` runs its stored cases,
and `dormant.py` puts that off until it matters. `history.py`, `huge.py` and `whole.py` deal with
failures that need earlier calls, with huge cases, and with modes that are refused altogether.

The state is in three layers: `Accounts` has the counts, `Filing` adds the faults and buckets, and
`Triage` adds the jobs. Every discrepancy that is seen ends in exactly one count. Limits are numbers
of runs and never seconds, so a seed gives the same findings on any machine.
"""
