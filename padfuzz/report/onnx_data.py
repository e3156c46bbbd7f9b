"""A case's inputs and expected outputs, as ONNX's own backend tests store them."""

import importlib.util

from padfuzz.model.case import flat_input
from padfuzz.model.judge import Trial, mismatch
from padfuzz.model.outcome import FilledScript
from padfuzz.model.values import Array

FOLDER = "test_data_set_0"
_MOST_CELLS = 2**16  # run.json holds them too


def files(trial: Trial, source: FilledScript) -> dict[str, str]:
    """Each file's contents in hexadecimal, by its name."""
    case = trial.case
    if not source.model or case.extent > _MOST_CELLS or not importlib.util.find_spec("onnx"):
        return {}
    import onnx

    graph = onnx.load_from_string(source.model).graph
    if any(end.name not in source.feeds for end in graph.input[1:]):
        return {}
    tensors = {}
    for at, end in enumerate(graph.input):
        form = end.type.tensor_type
        sizes = [dim.dim_value for dim in form.shape.dim] if at else case.shape
        data = bytes.fromhex(source.feeds[end.name]) if at else flat_input(case).tobytes()
        tensors[f"input_{at}.pb"] = end, sizes, data
    for at, (end, cells) in enumerate(zip(graph.output, _outputs(trial))):
        tensors[f"output_{at}.pb"] = end, cells.shape, cells.tobytes()
    return {
        name: onnx.TensorProto(
            name=end.name, data_type=end.type.tensor_type.elem_type, dims=sizes, raw_data=data
        )
        .SerializeToString()
        .hex()
        for name, (end, sizes, data) in tensors.items()
    }


def _outputs(trial: Trial) -> list[Array]:
    """The expected outputs in which each cell has exactly one right value."""
    found = mismatch(trial)
    if found is None or (reading := found.readings[0]).free is not None:
        return []
    indices = reading.indices
    return [reading.y, indices] if indices is not None and (indices >= 0).all() else [reading.y]
