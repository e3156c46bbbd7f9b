"""The command line."""

import sys
from typing import NoReturn


def main() -> NoReturn:
    try:
        # Imported here, since that takes long enough for a Ctrl-C.
        from padfuzz.cli.app import run

        status = run()
    except KeyboardInterrupt:
        status = 130
    sys.exit(status)
