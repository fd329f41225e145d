import pytest

from fairlog.projections.memory import MemoryStore
from fairlog.projections.redis import RedisStore


@pytest.fixture
async def redis_store(redis_url, prefix):
    async with RedisStore(redis_url, prefix) as store:
        yield store


@pytest.fixture(params=["memory", "redis"])
async def store(request, prefix):
    if request.param == "memory":
        yield MemoryStore()
    else:
        async with RedisStore(request.getfixturevalue("redis_url"), prefix) as opened:
            yield opened
