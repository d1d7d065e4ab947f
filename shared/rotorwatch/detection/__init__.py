"""Anomaly detection: healthy baselines, and the distance of a capture from them. It needs no fault types."""
