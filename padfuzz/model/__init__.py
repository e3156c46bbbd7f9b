"""The pure core: cases, the oracle, the judge and findings. It imports nothing else of padfuzz."""
