"""ONNX Runtime's adapter, with sessions of a planted runtime that has every planted fusion."""

import os
import runpy
import sys
import types
from dataclasses import replace

import onnx

from padfuzz_backends.adapters.onnxruntime_ import OrtCpu

planted = runpy.run_path(os.path.join(os.path.dirname(__file__), "operators.py"))
FUSIONS = [name for name, fault in planted["FAULTS"].items() if fault["ops"][1:]]
run = planted["with_faults"](FUSIONS)


class Session:
    """The planted runtime follows one input, so each is followed in turn."""

    def __init__(self, model):
        self.model = onnx.load_from_string(model)

    def get_providers(self):
        return [OrtCpu.provider]

    def run(self, names, feeds):
        outputs = []
        for x in (name for name in feeds if name.startswith("x")):
            reached, part = {x}, onnx.ModelProto()
            part.graph.initializer.extend(self.model.graph.initializer)
            for node in self.model.graph.node:
                if node.input and node.input[0] in reached:
                    reached.update(node.output)
                    part.graph.node.append(node)
            outputs += run(part.SerializeToString(), {**feeds, "x": feeds[x]})
        return outputs


class Fuses(OrtCpu):
    imports = OrtCpu.imports + "\nfrom padfuzz_planted import Session"

    def open(self):

        sys.modules["padfuzz_planted"] = types.SimpleNamespace(Session=Session)
        about = super().open()
        plain = {name: values[:1] for name, values in self.contract.options.items()}
        self.contract = replace(self.contract, options=plain, observes=("values",))
        return about

    def create_source(self, model):
        return f"session = Session({model})"

    def observe(self, job):
        return ""
