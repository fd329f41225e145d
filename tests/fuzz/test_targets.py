"""The fuzzers' properties without atheris: on each seed, and on seeded random damage to it."""

import json
import random

import pytest

from tests.fuzz.targets import SEEDS, event
from tests.manifests.samples import damaged


@pytest.mark.parametrize("target", SEEDS, ids=lambda target: target.__name__)
def test_damaged_input_breaks_no_property(target):
    rng = random.Random(1)
    for seed in SEEDS[target]:
        target(seed)
        for _ in range(60):
            data = bytearray(seed)
            data[rng.randrange(len(data))] = rng.choice([*seed, rng.randrange(256)])
            target(bytes(data))


def test_an_event_with_any_wrong_value_is_answered():
    for seed in SEEDS[event]:
        if b"ConfigApplied" not in seed:  # manifests have such a test of their own
            for raw in damaged(json.loads(seed)):
                event(json.dumps(raw).encode())
