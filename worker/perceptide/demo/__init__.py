"""The demo: a broker, a worker, a feed and a live view in one process."""
