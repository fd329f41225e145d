"""The live page: static files, which the API serves at `/`."""
