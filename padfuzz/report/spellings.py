"""The ways to write one call, in words."""

from padfuzz.model.case import Case
from padfuzz.model.rewrites import Rewrite
from padfuzz.report.text import chain_text

_FORMS = {
    "pairs": "a pair for each axis",
    "pair": "one pair",
    "nested": "one nested pair",
    "number": "one number",
    "single": "a tuple of one number",
    "0-d": "a 0-D array",
    "int32": "an int32 array",
    "int64": "an int64 array",
}
_WORDS = {
    "keyword": {form: f"the keyword as {words}" for form, words in _FORMS.items()},
    "pad_width": {form: f"pad_width as {words}" for form, words in _FORMS.items()},
    "axes": {
        "absent": "pads for every axis and no axes input",
        "positive": "an axes input",
        "negative": "negative axes",
        "int32": "int32 axes",
    },
    "call": {"function": "the functional form", "module": "the module form"},
    "defaults": {
        "usual": "default attributes left out",
        "omitted": "default attributes left out",
        "written": "default attributes written out",
    },
    "entry": {"public": "the public function", "raw": "the raw operator"},
    "fill": {"given": "a scalar fill", "omitted": "no fill", "vector": "a fill of shape [1]"},
    "optimiser": {"on": "the optimiser on", "off": "the optimiser off"},
    "pads": {
        "constant": "pads in an initializer",
        "node": "pads from a Constant",
        "ints": "pads from a Constant's value_ints",
        "fed": "pads as a graph input",
        "computed": "pads computed from a Shape",
    },
    "quantised": {"operator": "QLinearConv", "qdq": "the QDQ form"},
    "shapes": {"static": "static sizes", "open": "dynamic sizes"},
    "span": {"least": "the shortest pad list", "most": "pads for every axis that takes them"},
    "threads": {"1": "one thread"},
}
_TEMPLATES = {
    "exporter": "the {} exporter",
    "layout": "a {} input",
    "optimiser": "optimisation level {}",
    "threads": "{} threads",
}
# These two values mean one thing for a single pad, and another for any other case.
_OF_A_SINGLE_PAD = {("pads", "input"): "fed", ("shapes", "dynamic"): "open"}
_OF_OTHER_CASES = {("pads", "input"): "constant", ("shapes", "dynamic"): "static"}
_MOVES = {
    "explicit": "Give the pads explicitly",
    "floored": "Leave ceil_mode out, and give any pads explicitly",
    "folded": "Put the Pad's amounts in the next operator's own pads",
    "apart": "Pad in an operator of its own",
}


def phrase(name: str, value: str, case: Case) -> str:
    meanings = _OF_A_SINGLE_PAD if case.names == ("pad",) else _OF_OTHER_CASES
    value = meanings.get((name, value), value)
    return _WORDS.get(name, {}).get(value) or _TEMPLATES.get(name, name + " {}").format(value)


def advice(rewrite: Rewrite, original: Case) -> str:
    if rewrite.field != "padding":
        return f"Run it with {phrase(rewrite.field, rewrite.value, original)}."
    return (
        f"{_MOVES[rewrite.value]}. On {list(original.shape)} that is: {chain_text(rewrite.case)}."
    )
