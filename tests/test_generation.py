"""The generator reaches every row of its table, early, and repeats under a seed."""

import itertools
import math
import os
import statistics
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest
from hypothesis import Phase, find, given, settings

from padfuzz import BadInput, Case, expected, suite
from padfuzz.campaign.seen import SeenKeys
from padfuzz.generate.bulk import Bulk
from padfuzz.generate.patterns import Pattern
from padfuzz.generate.scope import Aim
from padfuzz.generate.stream import Stream
from padfuzz.generate.swarm import USUAL_DENSITIES, Swarm, TraitWeights
from padfuzz.model import edit
from padfuzz.model.case import from_identity
from padfuzz.model.features import BOUNDARIES, cell
from padfuzz.model.judge import Kind, Trial
from padfuzz.model.ops import OPS
from padfuzz.model.outcome import Ending, Outcome
from padfuzz.model.support import outside
from padfuzz.strategies import cases, geometries
from padfuzz_backends import Contract
from padfuzz_backends.contract import DTYPES, LAYOUTS, MODES
from padfuzz_backends.dialects import onnx_
from padfuzz_backends.dialects.numpy_ import KEYWORDS
from padfuzz_backends.dialects.torch_ import CONTRACT as TORCH
from tests.user import CHAINED, axes_of

OBSERVED = ("values", "shape", "gradient", "weight-gradient")


def first(count, contract=None, seed="0"):
    return list(
        itertools.islice(Stream(contract or Contract("a test", layouts=LAYOUTS), seed), count)
    )


def answered(stream, count, refuses=lambda case: False):
    """The stream's cases, each noted as a search would note it."""
    for case in itertools.islice(stream, count):
        ending, kind = (Ending.REFUSED, Kind.REFUSED) if refuses(case) else (Ending.OK, None)
        stream.note(case, Trial(case, Outcome(ending), kind))
        yield case


@pytest.fixture(scope="module", params=["1", "2"])
def opening(request):
    return first(30_000, seed=request.param)


def example(strategy, holds=lambda drawn: True):
    return find(strategy, holds, settings=settings(max_examples=3000, phases=[Phase.generate]))


def some_axis(test):
    return lambda case: any(test(*axis) for axis in axes_of(case))


def values_of(case):
    return () if isinstance(case.data, str) else case.data


ROWS = {
    **{f"rank {rank}": lambda case, rank=rank: len(case.shape) == rank for rank in range(7)},
    "zero batch": lambda c: c.shape[:1] == (0,) and c.pads[0] == (0, 0) and any(map(any, c.pads)),
    "image": lambda c: len(c.shape) == 4 and c.shape[1] in (1, 3) and min(c.shape[2:]) > 3,
    "width past a vector": lambda c: c.shape[-1:] in ((17,), (33,), (65,)),
    "axis past 2^8": some_axis(lambda n, b, a: 256 < n < 5000),
    **{
        f"long axis {at}": lambda c, at=at: len(c.shape) > 2 and c.shape[at] > 200
        for at in (0, 1, -2, -1)
    },
    "total past 2^16": lambda c: math.prod(c.padded_shape) > 2**16,
    **{f"n{d:+}": some_axis(lambda n, b, a, d=d: n > 4 and a == n + d) for d in (-1, 0, 1)},
    "many periods": some_axis(lambda n, b, a: n > 1 and b > 4 * n),
    "a few hundred": some_axis(lambda n, b, a: n < 9 and 200 < max(b, a) < 1000),
    "crop to nothing": some_axis(lambda n, b, a: n and n + b + a == 0),
    "negative data": lambda c: c.data == "negative",
    "past 2^53": lambda c: 2**53 + 1 in values_of(c),
    "NaN fill": lambda c: c.value != c.value,
    "-0.0": lambda c: "-0.0" in map(repr, values_of(c)),
    "subnormal": lambda c: 5e-324 in values_of(c),
    **{layout: lambda case, layout=layout: case.layout == layout for layout in LAYOUTS},
}


def test_the_opening_reaches_every_row(opening):
    assert [row for row, holds in ROWS.items() if not any(map(holds, opening))] == []
    assert {(case.mode, case.dtype) for case in opening} == set(itertools.product(MODES, DTYPES))
    assert {cell(case)[3] for case in opening} == set(BOUNDARIES) - {"open window"}


def test_cases_are_distinct_and_well_formed():
    stream = first(6000, Contract("a test", ops=tuple(OPS), observes=OBSERVED, fields=KEYWORDS))
    assert len(set(stream)) == len(stream)
    assert not any(case.validation_error() for case in stream)
    assert {name for case in stream for name in case.names} == set(OPS)
    assert {case.observe for case in stream} == set(OBSERVED)


def test_cases_fit_the_contract():
    assert not any(outside(case, TORCH) for case in first(3000, TORCH))


@pytest.mark.parametrize("contract", [onnx_.CONTRACT, TORCH], ids=["onnx", "torch"])
def test_every_dtype_that_a_contract_allows_reaches_every_operator(contract):
    wanted = {
        (name, dtype)
        for name in contract.ops
        for dtype in contract.takes.get(name, OPS[name].dtypes)
        if dtype in contract.dtypes and dtype in OPS[name].dtypes
    }
    for case in answered(Stream(contract, "0"), 30_000):
        wanted -= {(name, x.dtype) for name, x in zip(case.names, case.forms)}
        if not wanted:
            break
    assert sorted(wanted) == []


def test_chains_reach_every_operator_and_fast_path():
    everything = [case for case in first(24_000, onnx_.CONTRACT) if case.names != ("pad",)]
    assert {name for case in everything for name in case.names} == set(CHAINED) - {"unfold"}
    assert {len(case.names) for case in everything} == {1, 2, 3, 4}
    convs = [case for case in everything if case.names == ("conv",)]
    assert {c.shape[1] for c in convs} >= {1, 3, 7, 8, 9, 16, 32, 64}
    assert {c.chain[0].kernel[-1] for c in convs} >= {1, 3, 5, 7}
    assert {"float16", "channels-last", "negative", 0} <= {
        trait for c in convs for trait in (c.dtype, c.layout, c.data, c.shape[0])
    }


@pytest.mark.parametrize("contract", [onnx_.CONTRACT, TORCH], ids=["onnx", "torch"])
def test_an_operator_is_not_starved_for_the_calls_that_a_contract_lacks(contract):
    counts = Counter(case.names for case in answered(Stream(contract, "0"), 5000))
    windows = [counts[name,] for name in ("conv", "max-pool", "average-pool", "conv-transpose")]
    assert min(windows) > max(windows) / 4


def test_the_gradient_of_a_single_pad_is_tried_in_every_mode():
    drawn = answered(Stream(TORCH, "0"), 5000)
    modes = Counter(
        case.mode for case in drawn if case.is_single_pad and case.observe == "gradient"
    )
    assert min(modes[mode] for mode in TORCH.modes) >= 5


def test_few_single_pads_share_a_geometry():
    later = first(12_000)[3000:]
    assert len({(case.shape, case.pads) for case in later}) > len(later) / 4


def test_a_model_with_open_sizes_is_run_on_several():
    contract = replace(onnx_.CONTRACT, batch=1000, options=onnx_.SPELLINGS)
    stream = Stream(contract, "0", aim=Aim({"ops": ["max-pool"]}))
    widths = {}
    for case in itertools.islice(stream, 3000):
        assert not case.validation_error()
        if ("shapes", "open") in case.options and case.chain[0].strides[-1] == 3:
            widths.setdefault(case.chain, set()).add(case.shape[-1] % 3)
    assert {0, 1, 2} in widths.values()


def test_only_pad_is_single_pads():
    stream = Stream(onnx_.CONTRACT, "0", aim=Aim({"ops": ["pad"]}))
    assert {case.names for case in itertools.islice(stream, 2000)} == {("pad",)}


def test_a_seed_repeats_and_another_differs():
    assert first(1500) == first(1500) != first(1500, seed="other")


SCRIPT = """
import itertools
from padfuzz.generate.stream import Stream
from padfuzz_backends.dialects.onnx_ import CONTRACT

for case in itertools.islice(Stream(CONTRACT, "7"), 600):
    print(repr(case))
"""


def test_a_seed_gives_the_same_cases_from_another_script_and_folder(tmp_path):
    # Hypothesis likes to draw the constants that it finds in a program's own modules.
    unused = [*range(1000, 1200), *(bytes([n]) * n for n in range(1, 40)), b"\1" * 4096, 2.5, "a"]
    (tmp_path / "constants.py").write_text(f"UNUSED = {unused!r}\n")
    (tmp_path / "script.py").write_text("import constants\n" + SCRIPT)
    env = {**os.environ, "PYTHONHASHSEED": "5", "CI": "true"}
    printed = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, env=env)
    assert printed.decode().splitlines() == list(map(repr, first(600, onnx_.CONTRACT, "7")))


def test_a_slow_backend_gets_variety_from_its_first_cases():
    chosen = first(40, Contract("a test", pace="slow"))
    assert {case.mode for case in chosen if case.category == "ordinary"} == set(MODES)
    openings = (first(40, Contract("a test", pace="slow"), seed) for seed in "01234")
    assert statistics.median(len({cell(c)[1::2] for c in cases}) for cases in openings) >= 18


def test_each_value_of_a_trait_comes_once_before_any_comes_again():
    swarm = Swarm([{"mode": MODES}], TraitWeights(USUAL_DENSITIES, [(0, "mode")], {}))
    draw = Bulk("0")
    for _ in range(20):
        assert {swarm.choose(draw).traits[0]["mode"] for _ in MODES} == set(MODES)


@pytest.mark.parametrize("category", ["ordinary", "open", "invalid"])
def test_the_public_strategy_keeps_to_its_arguments(category):
    @settings(max_examples=80)
    @given(cases(modes=["reflect"], dtypes=["int8"], layouts=["transposed"], classes=[category]))
    def check(case):
        assert (case.mode, case.dtype, case.layout) == ("reflect", "int8", "transposed")
        assert case.category == category
        assert not case.validation_error()

    check()


def test_the_public_strategy_reaches_a_zero_batch_and_names_a_bad_argument():
    assert find(cases(), ROWS["zero batch"], settings=settings(max_examples=3000)).shape[0] == 0
    with pytest.raises(BadInput, match="modes"):
        cases(modes=["mirror"])


def test_the_public_strategy_draws_single_pads_unless_asked_for_more():
    @settings(max_examples=80)
    @given(cases())
    def check(case):
        assert case == Case(
            case.shape, case.pads, case.mode, case.dtype, case.value, case.data, case.layout
        )

    check()


@pytest.mark.parametrize("category", ["ordinary", "open", "invalid"])
@pytest.mark.parametrize("mode", MODES)
def test_the_public_strategy_has_every_class_in_every_mode(mode, category):
    found = example(cases(modes=[mode], layouts=["channels-last"], classes=[category]))
    assert (found.mode, found.category) == (mode, category)


GEOMETRIES = {
    "rank 0": lambda shape, pads: not shape,
    "rank 6": lambda shape, pads: len(shape) == len(pads) == 6,
    "oversize": lambda shape, pads: any(max(pair) > n > 0 for n, pair in zip(shape, pads)),
    "cropped": lambda shape, pads: any(min(pair) < 0 for pair in pads),
    "empty": lambda shape, pads: 0 in shape,
    "large": lambda shape, pads: math.prod(shape) > 2**15,
    "invalid": lambda shape, pads: any(n + sum(pair) < 0 for n, pair in zip(shape, pads)),
}


@pytest.mark.parametrize("sort", GEOMETRIES)
def test_the_public_geometries_have_each_documented_sort(sort):
    example(geometries(), lambda geometry: GEOMETRIES[sort](*geometry))


@pytest.mark.parametrize("name", [name for name, kind in OPS.items() if not kind.malformed])
def test_the_public_strategy_draws_each_operator_with_an_answer(name):
    @settings(max_examples=15)
    @given(cases(ops=[name], classes=["ordinary"]))
    def check(case):
        assert set(case.names) == {name} and not case.validation_error()
        assert expected(case)[0].shape == case.forms[-1].shape

    check()


@pytest.mark.parametrize(
    "chain",
    ["pad conv", "pad max-pool", "transpose pad transpose conv", "quantise pad dequantise"],
)
def test_the_public_strategy_draws_chains(chain):
    names = tuple(chain.split())
    assert expected(
        example(cases(ops=names), lambda c: c.names == names and c.category == "ordinary")
    )


@pytest.mark.parametrize("names", [("pad",), ("conv",), ("pad", "max-pool")])
def test_the_public_strategy_shrinks(names):
    started = False

    def fails(case):
        """Only from a large case on, so that a small one can come from shrinking alone."""
        nonlocal started
        wrong = case.names == names and case.dtype == "float16"
        started |= wrong and math.prod(case.shape) > 500
        return wrong and started

    least = find(cases(ops=names), fails, settings=settings(max_examples=3000))
    assert math.prod(least.shape) <= 12 and max(least.shape) <= 4
    assert (least.layout, least.mode) == ("contiguous", "constant")


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"ops": ["convolve"]}, "ops"),
        ({"ops": []}, "ops"),
        ({"ops": ["conv-integer"], "dtypes": ["float32"]}, "dtypes"),
    ],
)
def test_the_public_strategy_names_what_it_cannot_draw(arguments, named):
    with pytest.raises(BadInput, match=named):
        cases(**arguments)


def test_the_record_of_cases_counts_each_once_in_fixed_memory():
    seen = SeenKeys(2**14)
    keys = [hash(str(number)) for number in range(1000)]
    assert (seen.add(keys + keys), seen.add(keys)) == (1000, 0)
    assert seen.add([hash(f"more {number}") for number in range(100_000)]) == 100_000


def test_no_operator_is_drawn_on_a_batch_that_was_cropped_past_its_size():
    draw, contract = Bulk("0"), Contract("a test", ops=tuple(OPS))
    for name in CHAINED:
        pattern = Pattern(("pad", name), contract, ["values"])
        pattern.offers[2] |= {"amounts": ["a crop past the axis"], "axes": ["all"]}
        drawn = filter(None, (pattern.case(draw, pattern.any_recipe(draw)) for _ in range(100)))
        assert [case for case in drawn if case.forms[1].shape[0] < 0] == []


def test_a_case_comes_back_whole_from_its_identity():
    drawn = first(1500, onnx_.CONTRACT)
    for case in [*drawn, drawn[0].but(after=tuple(drawn[1:3]))]:
        other = from_identity(case.identity)
        assert (other, repr(other)) == (case, repr(case))


def test_a_fill_that_an_edit_puts_out_of_range_is_a_validation_error():
    ops = [{"op": "cast", "to": "int32"}, {"op": "pad", "pads": [[0, 1]], "value": 300}]
    errors = {c.chain[0].to: c.validation_error() for c in edit.other_choices(Case([1], ops=ops))}
    assert "int8 cannot hold 300" in errors["int8"] and not errors["int64"]


def test_a_mode_that_is_always_refused_soon_gets_few_cases():
    stream = Stream(Contract("a test"), "0")
    later = list(answered(stream, 2500, lambda case: case.mode == "wrap"))[500:]
    assert 0 < [case.mode for case in later].count("wrap") < 0.05 * 2000
    # A sibling repeats the geometry before it in a random mode, and is not steered.
    drawn = [
        case.mode
        for last, case in itertools.pairwise(later)
        if (case.shape, case.pads) != (last.shape, last.pads)
    ]
    assert 0 < drawn.count("wrap") < 0.03 * len(drawn)  # unsteered, it would get a fifth


def test_only_cases_unlike_the_refused_ones_are_safe_to_pack():
    stream = Stream(Contract("a test", pace="slow"), "0")
    list(answered(stream, 300, lambda case: case.mode == "wrap"))
    later = list(itertools.islice(stream, 1200))
    assert {case.mode for case in later} == set(MODES)
    assert {case.mode for case in later if stream.is_safe(case)} == set(MODES) - {"wrap"}


def test_a_slow_backend_is_steered_from_what_it_refuses_but_still_tried_there():
    def refuses(case):
        return case.mode in ("wrap", "reflect", "edge")

    drawn = list(answered(Stream(Contract("a test", pace="slow"), "0"), 300, refuses))
    assert 0 < sum(map(refuses, drawn[100:])) < 0.3 * 200  # half of what it would be


def test_each_declared_mode_gets_a_fair_share():
    modes = ["edge", "reflect", "maximum"]
    contract = Contract("a test", modes=modes, ops=("pad", "numpy-pad"), longest=1)
    drawn = Counter(case.mode for case in answered(Stream(contract, "0"), 3000))
    assert all(0.2 < drawn[mode] / 3000 < 0.5 for mode in modes), drawn


def test_the_calls_of_real_models_are_mutated():
    calls = {one.case for one in suite.load() if one.architecture and one.case.names == ("conv",)}
    layers = {(call.shape[1], call.chain[0].filters) for call in calls if call.shape[1] > 65}
    stream = Stream(onnx_.CONTRACT, "0", aim=Aim({"ops": ["conv"]}))
    wide = [case for case in answered(stream, 3000) if case.shape[1] > 65]
    assert any((c.shape[1], c.chain[0].filters) in layers and c not in calls for c in wide)


def test_a_pad_often_holds_all_the_padding_of_the_window_after_it():
    stream = Stream(onnx_.CONTRACT, "0", aim=Aim({"ops": ["pad", "max-pool"]}))
    chains = [case.chain for case in answered(stream, 4000) if case.names == ("pad", "max-pool")]
    as_exported = [
        pool.auto_pad == "NOTSET"
        and not any(map(any, pool.pads))
        and all(max(pair) < k for pair, k in zip(pad.pads[2:], pool.kernel))
        for pad, pool in chains
    ]
    assert 0.5 < sum(as_exported) / len(chains) < 0.7  # it is near 0.65
