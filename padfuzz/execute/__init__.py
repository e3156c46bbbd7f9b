"""Running cases: backend names, worker processes and the one runner that all commands share."""
