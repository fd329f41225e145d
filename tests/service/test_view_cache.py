"""An embedded service's saved views: a shortcut that is never trusted too far."""

import shutil

import pytest

from fairlog.projections.projection import Projection
from fairlog.service import view_cache
from tests.api.conftest import serving
from tests.streams.stories import churn, reclaim

VIEWS = ("", "queues", "workloads", "workloads?state=Ended", "decisions")


async def run_once(folder, events=()):
    async with serving(folder) as api:
        for event in events:
            await api.publish(event)
        return [await api.get(view) for view in VIEWS]


CACHES = {
    "sound": (lambda own, foreign: own, 0),
    "cut short": (lambda own, foreign: own[:-20], 7),
    "with a flipped bit": (lambda own, foreign: own[:99] + bytes([own[99] ^ 1]) + own[100:], 7),
    "of another journal": (lambda own, foreign: foreign, 7),
}


@pytest.mark.parametrize(("spoil", "refolded"), CACHES.values(), ids=CACHES)
async def test_a_restart_gives_the_same_views(tmp_path, monkeypatch, spoil, refolded):
    monkeypatch.setattr(view_cache, "WORTH_SAVING_ENTRIES", 1)
    cache = tmp_path / "data" / view_cache.FILE_NAME
    await run_once(tmp_path, churn(5))
    foreign = cache.read_bytes()
    shutil.rmtree(tmp_path / "data")
    before = await run_once(tmp_path, reclaim())
    cache.write_bytes(spoil(cache.read_bytes(), foreign))

    folded, fold = [], Projection.fold
    monkeypatch.setattr(Projection, "fold", lambda *given: folded.append(fold(*given)))
    assert await run_once(tmp_path) == before
    assert len(folded) == refolded
