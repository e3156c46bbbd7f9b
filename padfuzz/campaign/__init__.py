"""The jobs: fuzz, replay, check and bisect. They yield events and never print."""
