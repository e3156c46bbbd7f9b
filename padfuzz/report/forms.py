"""Each upstream's bug form, by the tracker's name in a backend's record."""

import re
from collections.abc import Iterator

from padfuzz.model.result import Backend
from padfuzz.report.text import code, fenced, plain
from padfuzz_backends.adapter import WRAPPER_FOLDER

Sections = list[tuple[str, str]]
_BUG = "\N{BUG} Describe the bug"
_LONGEST_QUOTED = 6000  # characters of a wrapper's files
_ORT_PROVIDERS = {"cpu": "Default CPU", "cuda": "CUDA", "dml": "DirectML"}


def form(backend: Backend, what: str, script: str, expected: str, log: str) -> Sections:
    """Headings with their text. Each part is Markdown, and `log` is what the script printed."""
    script = "\n\n".join([script, *_wrapper(backend)])
    versions = {backend.library or backend.name: backend.version, **backend.companions}
    host = {"Device": backend.device, "Python": backend.python, "NumPy": backend.numpy}
    facts = {**versions, **host, "Platform": backend.platform}
    system = "\n".join(f"- {plain(name)}: {plain(value)}" for name, value in facts.items())
    repro = f"{script}\n\n{log}"  # for a form that has no heading for the log
    whole = f"{what}\n\n{repro}\n\n{expected}"
    problem = f"{what}\n\n{expected}"
    usual = [("Describe the bug", what), ("To Reproduce", repro), ("Expected behavior", expected)]
    forms: dict[str, Sections] = {
        "pytorch": [(_BUG, whole), ("Versions", system)],
        "torch.compile": [
            (_BUG, f"{what}\n\n{script}\n\n{expected}"),
            ("Error logs", log),
            ("Versions", system),
        ],
        "jax": [
            ("Description", whole),
            ("System info (python version, jaxlib version, accelerator, etc.)", system),
        ],
        "onnx": [
            ("Describe the bug", what),
            ("System information", system),
            ("Reproduction instructions", repro),
            ("Expected behavior", expected),
        ],
        "iree": [
            ("What happened?", problem),
            ("Steps to reproduce your issue", repro),
            ("Version information", system),
        ],
        "openvino": [
            ("OpenVINO Version", plain(backend.version)),
            ("Operating System", plain(backend.platform)),
            ("Device used for inference", "CPU"),
            ("Framework", "ONNX"),
            ("Issue description", problem),
            ("Step-by-step reproduction", script),
            ("Relevant log output", log),
        ],
        "opencv": [
            ("System Information", system),
            ("Detailed description", problem),
            ("Steps to reproduce", repro),
        ],
        "tvm": [
            ("Expected behavior", expected),
            ("Actual behavior", what),
            ("Environment", system),
            ("Steps to reproduce", repro),
            ("Triage", "* needs-triage"),
        ],
        "mlx": [*usual, ("Desktop", system)],
        "onnxslim": [*usual, ("Environment", system)],
        "onnxsim": [("Describe the bug", f"{problem}\n\n{system}"), ("Model", repro)],
        "scipy": [
            ("Describe your issue.", problem),
            ("Reproducing Code Example", script),
            ("Error message", log),
            ("SciPy/NumPy/Python version information", system),
        ],
        "torchvision": [(_BUG, whole), ("Versions", system)],
        "dask": [
            ("Describe the issue", problem),
            ("Minimal Complete Verifiable Example", repro),
            ("Environment", system),
        ],
        "tensorflow": [
            ("Issue type", "Bug"),
            ("Have you reproduced the bug with TensorFlow Nightly?", "No"),
            ("Source", "binary"),
            ("TensorFlow version", plain(backend.version)),
            ("Custom code", "Yes"),
            ("OS platform and distribution", plain(backend.platform)),
            ("Python version", plain(backend.python)),
            ("Current behavior?", problem),
            ("Standalone code to reproduce the issue", script),
            ("Relevant log output", log),
        ],
        "tflite-converter": [
            ("1. System information", system),
            ("2. Code", script),
            ("3. Failure after conversion", problem),
            ("5. (optional) Any other info / logs", log),
        ],
        "tf2onnx": [
            ("Describe the bug", problem),
            ("System information", system),
            ("To Reproduce", repro),
        ],
        "onnxruntime": [
            ("Describe the issue", problem),
            ("To reproduce", repro),
            *_onnxruntime_fields(backend),
        ],
    }
    plainest = [("Description", what), ("To reproduce", repro), ("Results", expected)]
    return forms.get(backend.tracker, [*plainest, ("Environment", system)])


def _wrapper(backend: Backend) -> Iterator[str]:
    """The user's files that the script loads. Short texts are quoted, and the others named."""
    attached = []
    room = _LONGEST_QUOTED
    for name, content in backend.files.items():
        path = code(f"{WRAPPER_FOLDER}/{name}")
        text = bytes.fromhex(content).decode(errors="replace")
        if len(text) > room or "\0" in text:
            attached.append(path)
        else:
            room -= len(text)
            yield f"Save this as {path} beside the script:"
            yield fenced(text, "python" if name.endswith(".py") else "")
    if attached:
        yield f"The script needs these files beside it: {', '.join(attached)}."


def _onnxruntime_fields(backend: Backend) -> Sections:
    system = backend.platform.partition("-")[0]
    arm = re.search("arm64|aarch64", backend.platform, re.IGNORECASE)
    # A provider that comes as a plug-in has a version of its own.
    runtime = backend.companions.get("onnxruntime")
    provider = _ORT_PROVIDERS.get(backend.device, f"Other / Unknown: {plain(backend.device)}")
    sections = [
        ("Platform", "Mac" if system == "macOS" else plain(system)),
        ("OS Version", plain(backend.platform)),
        ("ONNX Runtime Installation", "Released Package"),
        ("ONNX Runtime Version or Commit ID", plain(runtime or backend.version)),
        ("ONNX Runtime API", f"Python {plain(backend.python)}, NumPy {plain(backend.numpy)}"),
        ("Architecture", "ARM64" if arm else "X64"),
        ("Execution Provider", provider),
    ]
    if runtime:
        version = plain(f"{backend.library} {backend.version}")
        sections.append(("Execution Provider Library Version", version))
    return sections
