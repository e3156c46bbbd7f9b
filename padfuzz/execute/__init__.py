"""Run cases and ONNX models on a backend, in worker processes that may crash or hang.

`runner` judges cases, and runs one again where a single result does not say what went wrong.
`dispatch` sends its batches to a `worker`, in the messages of `encoding`. `budget` holds the
limits that the user set, and `timing` turns them into the wait for each case. `verify` checks a
repro script, which `repros` runs. `reference` is a runtime that gives second opinions on models.
"""
