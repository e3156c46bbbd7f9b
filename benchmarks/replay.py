"""Time `padfuzz replay` on 1,000 cases, on torch-cpu and onnxruntime. The target is under 10 s.

The ratio is to a process that only imports those libraries, which says more on another machine.
"""

import json
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from padfuzz_backends.source import NO_TELEMETRY_SOURCE

CASES = 1000
REPEATS = 3
TARGET = 10
START_UP = [sys.executable, "-c", f"{NO_TELEMETRY_SOURCE}; import torch, onnx, onnxruntime"]
REPLAY = [sys.executable, "-m", "padfuzz", "replay", "-b", "torch-cpu,onnxruntime", "--out", "run"]


def case(chance: random.Random) -> dict[str, object]:
    """An ordinary call that both libraries support, so that every case is really compared."""
    sizes = [chance.randint(2, 12) for _ in range(chance.randint(1, 3))]
    return {
        "shape": [chance.randint(1, 3), chance.randint(1, 4), *sizes],
        "pads": [[0, 0], [0, 0], *([chance.randrange(n), chance.randrange(n)] for n in sizes)],
        "mode": chance.choice(["constant", "edge", "reflect", "wrap"]),
        "dtype": chance.choice(["float32", "float64", "int32", "int64", "uint8"]),
        "value": 7,
    }


def seconds(command: list[str], folder: Path) -> float:
    start = time.perf_counter()
    subprocess.run(command, cwd=folder, check=True, stdout=subprocess.DEVNULL)
    return time.perf_counter() - start


def main() -> int:
    chance = random.Random(0)
    cases = set[str]()
    while len(cases) < CASES:
        cases.add(json.dumps(case(chance)))
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "corpus").mkdir()
        for number, text in enumerate(sorted(cases)):
            (folder / "corpus" / f"{number}.json").write_text(text)
        times = [(seconds(START_UP, folder), seconds(REPLAY, folder)) for _ in range(REPEATS)]
        backends = json.loads((folder / "run/run.json").read_text())["backends"]
    bare, replay = map(min, zip(*times))
    for label, backend in backends.items():
        print(f"{label} {backend['version']}: {backend['compared']:,} compared")
    print(f"replay {replay:.1f} s, start-up {bare:.1f} s, ratio {replay / bare:.2f}")
    return int(replay >= TARGET)


if __name__ == "__main__":
    sys.exit(main())
