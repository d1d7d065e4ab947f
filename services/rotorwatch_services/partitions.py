"""The mapping from machines to Kafka partitions."""

from functools import lru_cache


@lru_cache(maxsize=1 << 17)
def get_partition(machine: str, partition_count: int) -> int:
    """Return the partition that Kafka's default partitioner selects for the key `machine`."""
    if partition_count == 1:
        return 0
    from kafka.partitioner import murmur2  # deferred, so that the embedded runtime imports no Kafka client

    return int(murmur2(machine.encode()) & 0x7FFFFFFF) % partition_count
