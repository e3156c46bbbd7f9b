"""Check models: a verdict for each site on each backend."""
