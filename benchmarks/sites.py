"""How `check MODEL` scales: python benchmarks/sites.py [BACKEND] [FEW] [MANY]

No two sites are equal, so each is run. Linear growth gives the ratio of the two counts, or less.
"""

import multiprocessing
import resource
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

import padfuzz


def write(path: Path, sites: int) -> None:
    """Each Pad shifts its input by a cell, and has a fill of its own."""
    nodes = []
    constants = [numpy_helper.from_array(np.int64([0, 0, 1, 0, 0, -1]), "pads")]
    for at in range(sites):
        constants.append(numpy_helper.from_array(np.float32(at), f"fill{at}"))
        nodes.append(helper.make_node("Pad", [f"x{at}", "pads", f"fill{at}"], [f"padded{at}"]))
        nodes.append(helper.make_node("Neg", [f"padded{at}"], [f"x{at + 1}"]))
    ends = (
        helper.make_tensor_value_info(f"x{n}", TensorProto.FLOAT, [1, 2, 8]) for n in (0, sites)
    )
    graph = helper.make_graph(nodes, "sites", [next(ends)], [next(ends)], constants)
    opsets = [helper.make_opsetid("", 19)]
    onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=9), path)


def measure(backend: str, sites: int) -> tuple[float, float, float]:
    """Seconds on the clock, and padfuzz's own seconds of CPU and peak MiB."""
    with tempfile.TemporaryDirectory() as folder:
        write(Path(folder, "sites.onnx"), sites)
        start = time.monotonic()
        used = time.process_time()
        run = padfuzz.check(Path(folder, "sites.onnx"), [backend], out=Path(folder, "run"))
    assert run.exit_status == 0 and sum(site.tested for site in run.sites) == sites
    peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024
    return time.monotonic() - start, time.process_time() - used, peak


def main(backend: str = "onnxruntime", few: str = "1000", many: str = "8000") -> None:
    rows = []
    for sites in (int(few), int(many)):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            rows.append(pool.submit(measure, backend, sites).result())
        print("{:,} sites: {:.1f} s, {:.1f} s of CPU, {:.0f} MiB".format(sites, *rows[-1]))
    ratios = (after / before for before, after in zip(*rows))
    print("Ratios: {:.1f} in time, {:.1f} in CPU, {:.1f} in memory".format(*ratios))


if __name__ == "__main__":
    main(*sys.argv[1:])
