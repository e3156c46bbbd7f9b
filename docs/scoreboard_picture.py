"""Render the top of docs/scoreboard.html to docs/scoreboard.png, with Chromium."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

WIDTH, HEIGHT = 1280, 700

docs = Path(__file__).resolve().parent
chromium = shutil.which("chromium") or shutil.which("chromium-browser")
if chromium is None:
    sys.exit("Chromium is not on PATH. On Debian, install the package `chromium`.")
flags = [
    "--headless",
    "--disable-gpu",
    "--no-first-run",
    "--hide-scrollbars",
    # Letters that are grey and always alike make a smaller file.
    "--disable-lcd-text",
    "--disable-font-subpixel-positioning",
    # The page needs no network, so the browser should use none.
    "--disable-quic",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    f"--window-size={WIDTH},{HEIGHT}",
    f"--screenshot={docs / 'scoreboard.png'}",
]
if hasattr(os, "geteuid") and os.geteuid() == 0:
    flags.append("--no-sandbox")  # Chromium does not start as root with its sandbox
with tempfile.TemporaryDirectory() as profile:
    page = (docs / "scoreboard.html").as_uri()
    subprocess.run([chromium, *flags, f"--user-data-dir={profile}", page], check=True, timeout=120)
