"""What an operator sees of a worker: metrics, health and the dashboard."""
