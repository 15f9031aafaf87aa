"""Every built-in rule, on each of its own samples, in the real compilers."""

import pytest

from tfrewrite import testing
from tfrewrite.engine.registry import installed
from tfrewrite.engine.rule import Lowering, Rule

RULES = [definition for definition in installed() if isinstance(definition, Rule | Lowering)]


def _name(rule):
    return f"{rule.function.__module__.rpartition('.')[2]}.{rule.name}"


@pytest.mark.parametrize("rule", RULES, ids=_name)
def test_rule_mends_its_samples(rule):
    testing.check_rule(rule)
