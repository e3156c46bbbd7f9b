"""The jobs: fuzz, replay, conform and bisect. They yield events and never print.

`session.drive` runs any job. It passes the job's events to the run folder and to a listener, and
ends in good order after Ctrl-C. Every job gives its failures to an `investigator`, which runs
triage on one backend and has `writeup` turn each fault into a finding.

A search has two kinds of process, which exchange the `messages`. The `scheduler` keeps a `state`
for each backend and a slot for each open searcher (`slots`). A `searcher` is a process in one of
the `places`: this machine, or a Dask worker (`cluster`, `remote`). It runs no library itself, but
owns a worker that does. All of them ask `timeshare` who works next, and for how long.

Take `padfuzz fuzz -b k.py:pad --time 60` on two cores, with a kernel whose wrap mode is wrong:

1. The scheduler opens two searchers. Each gets a `Setup` with a seed of its own, and answers
   with the backend's contract. The first to get a `Task` will triage for both.
2. In each task, `batches` draws cases, leaves out those that would probably crash the worker again
   (`skipping`), and runs the rest. A wrap case fails in the second searcher, whose `TaskResult`
   hands it in. The scheduler forwards it with the first searcher's next task.
3. That searcher alternates between search and triage, until the case is shrunk and confirmed.
   Its task then ends early with a finding. `state` enters it in the run, the scheduler yields
   `Found`, and the session saves it. Any other backend is asked what it does with the case.
4. Later tasks complete the finding with an example, a trigger and a verified repro. Further wrap
   failures fit the trigger, so they are only counted. `completion` can do this after the run.
5. At 60 seconds the last tasks only finish triage. `conclusion` names whatever was `asked` for and
   not tested, and `opinions` has other libraries confirm the expected result.

The other jobs run given cases. `replay` runs corpus entries, `bisect` runs one case on many
releases, and `conform` runs the fixed suite in a `pool` of `conformer` processes. `recorded` keeps
the replay of a program's calls to what those calls do.
"""
