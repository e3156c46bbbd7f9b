"""A converter is blamed only for a failure that is neither its framework's nor a runtime's."""

import numpy as np
import pytest

from padfuzz import Case
from padfuzz.execute import blame
from padfuzz.model.judge import judge
from padfuzz.model.outcome import Ending, Outcome, Tensor
from padfuzz.report.words import what_it_does
from padfuzz_backends.contract import Contract

CONTRACT = Contract("its manual", converts="framework", runtimes=("usual", "other"))
CASE = Case([1], [(0, 1)])
RIGHT, WRONG = (
    Outcome(Ending.OK, y=Tensor((2,), "float32", np.float32(cells).tobytes()))
    for cells in ([1, 0], [0, 1])
)
REFUSED, CRASH, UNWRITTEN = map(Outcome, (Ending.REFUSED, Ending.CRASH, Ending.UNSUPPORTED))


def verdict(seen, framework=RIGHT, conversion=RIGHT, own=(RIGHT, RIGHT), other=None):
    outcomes = {
        ("framework", "original"): framework,
        ("", "rewritten"): conversion,
        ("usual", "original"): own[0],
        ("other", "original"): own[1],
        ("other", "rewritten"): other or seen,
    }
    trial = blame.of_converter(
        judge(CASE, seen, CONTRACT), CONTRACT, lambda *key: judge(CASE, outcomes[key], CONTRACT)
    )
    return trial.kind or trial.outcome.ending


@pytest.mark.parametrize(
    ("seen", "kind"), [(WRONG, "wrong-values"), (REFUSED, "refused"), (CRASH, "crash")]
)
def test_each_failure_goes_to_whoever_has_it(seen, kind):
    assert verdict(seen) == kind
    assert verdict(seen, framework=seen) == "unsupported"
    assert verdict(seen, own=(seen, seen)) == "unsupported"
    assert verdict(seen, other=RIGHT) == "ok"


def test_one_sound_runtime_is_enough_to_blame_it():
    assert verdict(REFUSED, own=(REFUSED, RIGHT), other=WRONG) == "wrong-values"


def test_a_runtime_is_believed_where_padfuzz_has_no_model_to_try_it_with():
    assert verdict(WRONG, own=(UNWRITTEN, UNWRITTEN)) == "wrong-values"


def test_faulty_runtimes_do_not_excuse_a_conversion_that_fails():
    assert verdict(CRASH, conversion=CRASH, own=(WRONG, WRONG)) == "crash"


def test_a_refusal_names_the_runtime_only_if_the_conversion_gave_it_a_model():
    def outcome(conversion):
        def evaluate(runtime, model):
            converted = Outcome(Ending.REFUSED) if runtime else conversion
            return judge(CASE, RIGHT if model == "original" else converted, CONTRACT)

        seen = judge(CASE, Outcome(Ending.REFUSED), CONTRACT)
        return what_it_does(blame.of_converter(seen, CONTRACT, evaluate))

    assert outcome(RIGHT) == "writes a model that usual refuses"
    assert outcome(REFUSED) == "refuses a valid call"
