import json
import os
from subprocess import PIPE, Popen

import numpy as np

node = Popen(["node", __file__.removesuffix("py") + "js"], stdin=PIPE, stdout=PIPE, text=True)


def run(model, inputs):
    arrays = {name: [x.dtype.name, x.shape, x.tobytes().hex()] for name, x in inputs.items()}
    print(json.dumps({"model": model.hex(), "inputs": arrays}), file=node.stdin, flush=True)
    reply = json.loads(node.stdout.readline() or os._exit(node.wait()))  # its death is a crash
    if error := reply.get("error"):
        raise (NotImplementedError if "ERROR_CODE: 9," in error else RuntimeError)(error)
    return [np.frombuffer(bytes.fromhex(y), t).reshape(shape) for t, shape, y in reply["outputs"]]


run.library, run.version = "onnxruntime-web", node.stdout.readline()
run.files = ["ort_web.js"]
run.supports = {"dtypes": ["float32", "int32", "int8", "uint8"]}
