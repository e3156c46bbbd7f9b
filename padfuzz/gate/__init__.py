"""`check MODEL`: a verdict for each padding site of a model on each backend.

Take a model with one MaxPool and an open width, and a runtime that drops a column at odd widths.

1. opening.py opens the file, and `sites` plans the tests: the MaxPool is cut out as a small model,
   a `Probe`, at several widths. Each test also has ordinary cases that are like it.
2. job.py opens the backends, and site_runner.py runs each test on each of them. A backend that
   takes ONNX models gets the probe, and any other gets the cases.
3. judging.py holds the probe's outputs against each sound reading, and finds a wrong shape at
   width 9. For an operator that has no oracle, voting.py compares the runtimes with each other.
4. verdicts.py collects one backend's failures (failures.py), and hands them to attribution.py,
   smallest first. That runs the site's cases. If one fails in the same way, triage shrinks and
   names it as after `fuzz`. If none does, the finding is on the nodes themselves: outline.py
   prints them, and results.py says whether a `.site` record excuses the failure.
5. verdicts.py lists on the finding each node and size that fails, and affected.py looks for a
   pattern in the sizes: "w is odd".
6. whole_check.py runs the whole model at each size of `sites/whole_sizes.py`, to find bugs that no
   site shows. whole.py keeps those runs, and reference.py the right outputs, which are the user's
   source's or ONNX Runtime's. comparing.py words a difference, and rounding.py judges it.
   model_file.py says when the export or the model is to blame, and not a runtime.

A probe shares the runner, the repro writer and the verifier with cases, but it is not a `Case`,
since it is judged by other rules. It runs whatever the contract says, so "not implemented" is a
finding. It runs once, with no guard pages and no control run. Each of its outputs has its own
slack, and a wrong shape comes before a wrong dtype. It is never shrunk, so its record holds
digests in place of a case and a trigger.

callers.py is apart from all this: it adds a torch program's lines to the findings of a replay.
"""
