"""Orders the agents of a combination, for formats that list them in no particular order."""

from collections import defaultdict
from collections.abc import Mapping, Sequence


def order_agents(doses_by_well: Sequence[Mapping[str, object]]) -> list[list[str]]:
    """Return the agent names of each well in `doses_by_well`, with the treatment first.

    The treatment is the agent with the most doses in that combination. Ties go to the agent in the
    fewest combinations, since an anchor drug is in many, and then to the first name.

    >>> order_agents([{"a": 1, "b": 1}, {"a": 1, "b": 2}])
    [['b', 'a'], ['b', 'a']]
    """
    doses: dict[str, dict[frozenset[str], set[object]]] = defaultdict(lambda: defaultdict(set))
    for well in doses_by_well:
        for name, dose in well.items() if len(well) > 1 else ():
            doses[name][frozenset(well)].add(dose)
    return [
        sorted(well, key=lambda name: (-len(doses[name][frozenset(well)]), len(doses[name]), name))
        if len(well) > 1
        else list(well)
        for well in doses_by_well
    ]
