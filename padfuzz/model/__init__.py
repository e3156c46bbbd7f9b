"""The pure core: cases, the oracle, the judge and findings. It imports nothing else of padfuzz.

A case
    case.py is an input and a chain (chain.py) of operators (ops/), with its values (values.py) and
    what is observed of it (observed.py). draw.py is the interface through which one is drawn.
    edit.py and rewrites.py change one, and order.py says which of two is smaller.
Its verdict
    support.py says whether a contract covers it, and oracle.py gives each result that is allowed.
    judge.py holds a backend's outcome (outcome.py) against those, and returns a `Trial`.
    pins.py says whether it has the spellings to which `--only` holds a run.
Telling bugs apart
    signature.py sorts failures by symptom, and comparison.py compares two results of one case.
    diagnosis.py finds the mistake that predicts a wrong output. features.py describes a case,
    trigger.py is a rule over features, and claim.py says how far such a rule can be trusted.
What is kept
    finding.py has a bug's fields, group.py groups related findings, and result.py is a whole run.
    casejson.py and spelling.py read a case's JSON, and format1.py knows its older format.
    caller.py says where a recorded program made a call.

effort.py is the table of how much work a fast, medium or slow backend gets.
"""
