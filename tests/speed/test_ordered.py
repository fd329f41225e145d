import random
from bisect import bisect_left

import pytest

from fairlog.domain.state.ordered import FRONT, Ordered


@pytest.mark.parametrize("order", ["rising", "falling", "shuffled"])
@pytest.mark.parametrize("taken", ["first", "last", "any"])
def test_it_is_a_sorted_list_at_any_length(order, taken):
    dice, ordered, plain = random.Random(1), Ordered(), []
    items = [(number,) for number in range(7 * FRONT)]
    if order == "shuffled":
        dice.shuffle(items)
    items = items[::-1] if order == "rising" else items
    longest = 0
    while items or plain:
        if items and (not plain or dice.random() < 0.8):
            ordered.add(item := items.pop())
            plain.insert(bisect_left(plain, item), item)
        else:
            place = {"first": 0, "last": -1, "any": dice.randrange(len(plain))}[taken]
            ordered.remove(item := plain.pop(place))
        assert ordered.front[:1] == plain[:1]
        assert (len(ordered), ordered.count_before(item)) == (len(plain), bisect_left(plain, item))
        if dice.random() < 0.02:
            assert list(ordered) == plain
            assert list(ordered.starting_at(item)) == plain[bisect_left(plain, item) :]
        longest = max(longest, len(plain))
    assert longest > 4 * FRONT
