"""The sections of `benchmarks/diagnosis.py`."""
