import os
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.fixture(scope="module")
def software_vulkan():
    with pytest.MonkeyPatch.context() as patch:
        if sys.platform == "linux" and "VK_DRIVER_FILES" not in os.environ:
            script = Path(__file__).with_name("lavapipe.sh")
            driver = subprocess.check_output(["sh", script], text=True)
            patch.setenv("VK_DRIVER_FILES", driver.strip())
        yield


@pytest.fixture(scope="module")
def no_avx512(tmp_path_factory):
    """There g++ 12.2 makes Inductor's kernels read past their input."""
    import torch

    with pytest.MonkeyPatch.context() as patch:
        if torch.backends.cpu.get_cpu_capability() == "AVX512":
            patch.setenv("ATEN_CPU_CAPABILITY", "avx2")
            patch.setenv("TORCHINDUCTOR_CACHE_DIR", str(tmp_path_factory.mktemp("inductor")))
        yield
