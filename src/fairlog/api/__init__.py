"""The HTTP API. `wire` and `routes` describe it, and need no aiohttp."""
