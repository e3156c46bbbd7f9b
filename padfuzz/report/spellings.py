"""The ways to write one call, in words."""

from padfuzz.model.case import Case
from padfuzz.model.ops.numpy_pad import KEYWORDS
from padfuzz.model.rewrites import Rewrite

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
    "keyword": {form: f"{{keyword}} as {words}" for form, words in _FORMS.items()},
    "pad_width": {form: f"pad_width as {words}" for form, words in _FORMS.items()},
    "axes": {
        "absent": "no axes input",
        "positive": "positive axes",
        "negative": "negative axes",
        "int32": "int32 axes",
    },
    "api": {
        "numpy": "jax.numpy.pad",
        "lax": "jax.lax.pad",
        "v1": "the v1 transforms",
        "v2": "the v2 transforms",
        "filter": "a filter",
        "interpolation": "an interpolation",
    },
    "call": {"function": "the functional form", "module": "the module form"},
    "chunks": {"whole": "one chunk", "halves": "two chunks on an axis", "ragged": "uneven chunks"},
    "defaults": {
        "usual": "default attributes left out",
        "omitted": "default attributes left out",
        "written": "default attributes written out",
    },
    "entry": {"public": "the public function", "raw": "the raw operator"},
    "execution": {"eager": "eager execution", "function": "tf.function", "xla": "jit_compile=True"},
    "fill": {
        "given": "a scalar constant value",
        "omitted": "the constant value left out",
        "vector": "a constant value of shape [1]",
    },
    "format": {"nchw": "channels first", "nhwc": "channels last"},
    "jit": {"on": "jax.jit", "off": "no jax.jit"},
    "onednn": {"on": "oneDNN on", "off": "oneDNN off"},
    "optimiser": {"on": "the default optimisation level", "off": "optimisations off"},
    "pads": {
        "constant": "pads in an initializer",
        "node": "pads from a Constant",
        "ints": "pads from a Constant's value_ints",
        "fed": "pads as a graph input",
        "computed": "pads computed from a Shape",
    },
    "quantised": {"operator": "QLinearConv", "qdq": "the QDQ form"},
    "shapes": {"static": "static sizes", "open": "dynamic sizes"},
    "sizes": {"long": "a number for each axis", "short": "one number for all axes"},
    "span": {"least": "the shortest pad list", "most": "pads for every axis that takes them"},
    "threads": {"1": "one thread"},
    "vmap": {"on": "jax.vmap", "off": "no jax.vmap"},
}
_TEMPLATES = {
    "engine": "the {} backend",
    "exporter": "the {} exporter",
    "layout": "a {} input",
    "optimiser": "optimisation level {}",
    "threads": "{} threads",
}
_NO_ARRAYS = ["pairs", "pair", "nested", "number", "single"]
# What all values of an option have in common, but for those that are given here.
_WIDER = {
    "axes": (["absent"], "an axes input"),
    "keyword": (_NO_ARRAYS, "{keyword} as an array"),
    "pad_width": (_NO_ARRAYS, "pad_width as an array"),
    "optimiser": (["off"], "optimisations on"),
    "pads": (["fed", "computed"], "a constant pads input"),
    "threads": (["1"], "several threads"),
}
# These two values mean one thing for a single pad, and another for any other case.
_OF_A_SINGLE_PAD = {("pads", "input"): "fed", ("shapes", "dynamic"): "open"}
_OF_OTHER_CASES = {("pads", "input"): "constant", ("shapes", "dynamic"): "static"}
_MOVES = {
    "explicit": "Give the pads explicitly",
    "floored": "Leave ceil_mode out, and give any pads explicitly",
    "folded": "Put the Pad's amounts in the next operator's own pads",
    "apart": "Do the padding in a separate operator before it",
    "lengthened": "Leave ceil_mode out, and make the pads at the end longer",
    "sliced": "Crop with a Slice",
    "unfused": "Pad one element more, and take it off with a Slice",
    "in-floats": "Cast to float32 and back",
    "transposed": "Pool the transposed input, with storage_order=0",
    "convolved": "Use a transposed convolution",
}


def phrase(name: str, value: str, case: Case) -> str:
    value = _meaning(name, value, case)
    if words := _WORDS.get(name, {}).get(value):
        return _with_keyword(words, case)
    return _TEMPLATES.get(name, name + " {}").format(value)


def wider_phrase(name: str, value: str, case: Case) -> str:
    """What the value has in common with others, or ""."""
    exceptions, words = _WIDER.get(name, ([], ""))
    return "" if _meaning(name, value, case) in exceptions else _with_keyword(words, case)


def _with_keyword(words: str, case: Case) -> str:
    """Each mode of numpy.pad has its own name for the keyword that it reads."""
    return words.format(keyword=KEYWORDS.get(case.mode) or "constant_values")


def _meaning(name: str, value: str, case: Case) -> str:
    meanings = _OF_A_SINGLE_PAD if case.names == ("pad",) else _OF_OTHER_CASES
    return meanings.get((name, value), value)


def advice(rewrite: Rewrite, original: Case) -> str:
    if rewrite.field != "padding":
        return f"Run it with {phrase(rewrite.field, rewrite.value, original)}."
    return f"{_MOVES[rewrite.value]}."
