import contextlib
import shutil
from pathlib import Path

import psutil
import pytest

from .live import processes_in


@pytest.fixture(autouse=True)
def workplace(tmp_path):
    """A folder with the kernels in it, where no process stays behind."""
    shutil.copy(Path(__file__).with_name("kernels.py"), tmp_path / "k.py")
    yield
    for process in processes_in(tmp_path):
        with contextlib.suppress(psutil.Error):
            process.kill()
