"""Each rule of tools/plain_code.py fires, and leaves ordinary code alone."""

import pytest

from tools import plain_code
from tools.plain_code import EMPTY_LOOP, HIDDEN_STATE, PRODUCT


def complaints(root, files):
    for name, source in files.items():
        (root / name).parent.mkdir(exist_ok=True)
        (root / name).write_text(source)
    return [complaint.text for complaint in plain_code.complaints(root)]


@pytest.mark.parametrize(
    ("source", "rule"),
    [
        ("parts = ['fill'] * (mode == 'constant')", PRODUCT),
        ("text = bool(said) * said", PRODUCT),
        ("text = 's' * (not one or many)", PRODUCT),
        ("log *= log != message", PRODUCT),
        ("def f(wide: bool):\n    return ['backend'] * wide", PRODUCT),
        ("def f(xs):\n    several = len(xs) > 1\n    return 's' * several", PRODUCT),
        ("for x in xs if ready else ():\n    pass", EMPTY_LOOP),
        ("for x in [] if done else xs:\n    pass", EMPTY_LOOP),
        ("vars(case)['made'] = 1", HIDDEN_STATE),
        ("case.__dict__.update(made=1)", HIDDEN_STATE),
        ("vars(case)  # needed:", HIDDEN_STATE),
        ("vars(case)  # any other comment", HIDDEN_STATE),
    ],
)
def test_a_trick_is_reported(tmp_path, source, rule):
    assert complaints(tmp_path, {"benchmarks/a.py": source}) == [rule]


@pytest.mark.parametrize(
    "source",
    [
        "line = '-' * len(heading)",
        "cells = size * (groups or 1)",
        "def f(n: bool):\n    pass\ndef g(n: int):\n    return '-' * n",
        "for x in xs if ready else ys:\n    pass",
        "y = x * (x > 0)  # needed: it is a mask of an array",
    ],
)
def test_plain_code_and_a_stated_need_pass(tmp_path, source):
    assert complaints(tmp_path, {"padfuzz/a.py": source}) == []


def test_two_classes_of_one_name_are_reported_in_the_packages_only(tmp_path):
    node = "class Node:\n    pass"
    assert complaints(tmp_path, {"padfuzz/a.py": node, "tools/a.py": node}) == []
    assert complaints(tmp_path, {"backends/a.py": node}) == ["another class is named Node too"] * 2


def test_a_complaint_names_its_line_and_fails_the_command(tmp_path, monkeypatch, capsys):
    monkeypatch.chdir(tmp_path)
    assert plain_code.main() == 0
    complaints(tmp_path, {"docs/a.py": "\nvars(case)"})
    assert plain_code.main() == 1
    assert capsys.readouterr().out.endswith(f"a.py:2: {HIDDEN_STATE}\n")
