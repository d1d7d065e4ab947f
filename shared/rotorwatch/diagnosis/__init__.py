"""Fault classification, and the verdict on each capture. A new fault type goes into `fault_types`."""
