from tests.client.support import url  # noqa: F401
