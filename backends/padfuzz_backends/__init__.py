"""All that runs inside a worker. Needs only NumPy and Python 3.8, and never imports padfuzz.

The names below are what a third-party backend is written with.
"""

from .adapter import About, Adapter, Job, Script, Unavailable, Unsupported
from .contract import Binding, Contract

__all__ = ["About", "Adapter", "Binding", "Contract", "Job", "Script", "Unavailable", "Unsupported"]
