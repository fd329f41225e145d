"""Several pod sets at once, and what counts as a node's load."""

from itertools import permutations

import pytest

from fairlog.domain.scheduling.placement import packing
from fairlog.domain.scheduling.placement.gangs import NoRoom
from tests import builders as b
from tests.placement.sites import placed

GPU = "nvidia.com/gpu"


def nodes(count, cpu, *objects):
    config = b.configured(b.cluster_queue(cpu=10**6), *objects)
    return b.pool_after(config, b.batch(*(b.node(f"n{n}", cpu) for n in range(count))))


def pack(pool, shapes):
    sets = (b.pod_set(f"s{n}", cpu, count) for n, (count, cpu) in enumerate(shapes))
    return placed(pool, *sets, flavor="plain")


TIGHT = {
    "one of each on a node": (2, 8, [(2, 2), (2, 5), (2, 1)]),
    "no order of whole sets works": (2, 10, [(2, 4), (4, 3)]),
    "the same on many nodes": (500, 10, [(500, 4), (1000, 3)]),
    "two kinds of filling": (60, 12, [(20, 7), (100, 5), (40, 2)]),
}


@pytest.mark.parametrize("placement", ["binpack", "spread"])
@pytest.mark.parametrize(("count", "cpu", "shapes"), TIGHT.values(), ids=TIGHT)
def test_a_packing_is_found_in_any_listed_order(count, cpu, shapes, placement):
    pool = nodes(count, cpu, b.pool_settings(placement=placement))
    for listed in permutations(shapes):
        found = list(zip(listed, pack(pool, listed), strict=True))
        assert all(sum(given.values()) == pods for (pods, _), given in found)
        for name in pool.state.nodes.by_name:
            assert sum(given.get(name, 0) * each for (_, each), given in found) <= cpu


@pytest.fixture
def searches(monkeypatch):
    made, search = [], packing.Packing.search
    monkeypatch.setattr(packing.Packing, "search", lambda self: made.append(self) or search(self))
    return made


@pytest.mark.patches_the_engine
def test_sets_that_each_want_whole_nodes_are_refused_without_a_search(searches):
    assert pack(nodes(100, 8), [(60, 7), (60, 5)]) is NoRoom.PROVED
    assert not searches


@pytest.mark.patches_the_engine
def test_a_failed_search_is_repeated_only_once_a_node_that_it_could_use_has_grown(searches):
    pool, shapes = nodes(2, 10), [(1, 7), (1, 5), (2, 4)]
    for event in (b.node("tiny", 1), b.node("busy", 4), b.adopted("old", nodes="busy")):
        b.give(pool, event)
    assert pack(pool, shapes) is NoRoom.PROVED
    b.give(pool, b.adopted("small", nodes="tiny"))
    assert pack(pool, shapes) is NoRoom.PROVED
    assert len(searches) == 1
    b.give(pool, b.finished("old"))
    assert pack(pool, shapes)[2]["busy"] == 1


def test_running_out_of_steps_proves_nothing(monkeypatch):
    monkeypatch.setattr(packing, "SEARCH_STEPS", 0)
    assert pack(nodes(2, 10), [(2, 4), (4, 3)]) is NoRoom.BUDGET_SPENT


@pytest.mark.parametrize(
    ("settings", "chosen"), [({}, "b"), ({"resource_weights": {"cpu": 1}}, "a")]
)
def test_gpus_count_toward_load_unless_weights_are_given(settings, chosen):
    queue = b.cluster_queue(groups=[b.group(plain={"cpu": 99, GPU: 99})])
    pool = b.pool_after(
        b.configured(queue, b.pool_settings(**settings)),
        *(b.node(name, 16, **{GPU: 8}) for name in "ab"),
        b.adopted("cpus", cpu=2, nodes="a"),
        b.adopted("gpus", requests={"cpu": 1, GPU: 4}, nodes="b"),
    )
    assert placed(pool, b.pod_set(requests={GPU: 1}), flavor="plain") == [{chosen: 1}]


def test_max_per_node_and_quota_only():
    sets = b.pod_set("spread", count=3, max_per_node=1), b.pod_set("away", 99, quota_only=True)
    assert placed(nodes(3, 8), *sets, flavor="plain") == [{"n0": 1, "n1": 1, "n2": 1}, None]
    assert placed(nodes(2, 8), *sets, flavor="plain") is NoRoom.PROVED
