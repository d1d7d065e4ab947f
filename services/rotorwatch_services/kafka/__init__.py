"""Kafka clients: Faust on the data path, and kafka-python for administration."""
