"""The Python client: `AsyncClient` and its blocking twin `Client`, over HTTP or on Kafka."""

DEFAULT_URL = "http://127.0.0.1:8080"
DEFAULT_TIMEOUT_SECONDS = 30.0
