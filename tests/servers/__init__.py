"""Real Kafka and Redis servers, and real processes, for tests and benchmarks."""
