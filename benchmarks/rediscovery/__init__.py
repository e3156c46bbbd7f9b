"""The parts of benchmarks/rediscover.py. docs/rediscovery.md gives the method."""
