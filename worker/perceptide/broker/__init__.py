"""A real one-node Apache Kafka, for the demo, tests and benchmarks."""
