"""Start a worker or a repro, by path, under any interpreter."""

import importlib
import importlib.util
import os
import sys

if __name__ == "__main__":
    # Load this package alone: its parent folder may hold another Python's NumPy.
    init = os.path.join(os.path.dirname(os.path.abspath(__file__)), "__init__.py")
    spec = importlib.util.spec_from_file_location("padfuzz_backends", init)
    assert spec is not None and spec.loader is not None
    sys.modules[spec.name] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules[spec.name])
    wire = importlib.import_module("padfuzz_backends.wire")
    requests, replies = wire.take_stdio()
    greeting, _ = wire.read(requests)
    sys.path.extend(path for path in greeting["path"] if path not in sys.path)
    server = importlib.import_module(f"padfuzz_backends.{greeting['serve']}")
    server.serve(greeting, requests, replies)
