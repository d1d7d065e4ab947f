"""The two runtimes that execute the stages: embedded in one process, or distributed over Kafka."""
