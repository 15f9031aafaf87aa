"""Which rule wins is stated, and doesn't follow from the names of files."""

import collections
import importlib.util
import itertools

import tfrewrite_rules
from tfrewrite.engine.registry import installed

BUILT_IN = [d for d in installed() if d.function.__module__.startswith("tfrewrite_rules.")]


def test_rivals_in_different_modules_are_listed_and_load_in_that_order():
    rivals = collections.defaultdict(list)
    for definition in BUILT_IN:
        for subject in getattr(definition, "ops", ()) or getattr(definition, "calls", ()) or [type(definition)]:
            rivals[subject].append(definition)

    def rank(definition):
        listed = {definition.name, definition.function.__module__} & set(tfrewrite_rules.PRECEDENCE)
        assert listed, f"{definition.name} has a rival in another module, and no place in PRECEDENCE"
        return min(map(tfrewrite_rules.PRECEDENCE.index, listed))

    for definitions in rivals.values():
        for first, second in itertools.combinations(definitions, 2):
            assert first.function.__module__ == second.function.__module__ or rank(first) < rank(second)


def test_each_entry_names_a_rule_or_a_module():
    names = {definition.name for definition in BUILT_IN}
    assert all(entry in names or importlib.util.find_spec(entry) for entry in tfrewrite_rules.PRECEDENCE)
