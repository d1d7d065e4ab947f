"""Throughput compared with alternative implementations: `make bench-throughput`."""
