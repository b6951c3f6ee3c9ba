"""The worker on Kafka: its loop, the lessons log and the clients."""
