"""What is refused for XLA runs with `fallback="host"`, and agrees with the original over several calls."""

import callbacks
import numpy as np
import pytest
import refused_cases
import tensorflow as tf
from helpers import assert_close

import tfrewrite

CASES = {name[5:]: case for name, case in vars(refused_cases).items() if name.startswith("case_")}
CASES.update({name: getattr(callbacks, f"case_{name}") for name in callbacks.MAY_REFUSE})


@pytest.mark.parametrize("name", sorted(CASES))
def test_it_runs_with_the_fallback(name):
    (function, example), (original, _) = CASES[name](), CASES[name]()
    with pytest.raises(tfrewrite.UnsupportedError, match='fallback="host"'):
        tfrewrite.fix(CASES[name]()[0], "xla", inputs=example)
    fixed = tfrewrite.fix(function, "xla", inputs=example, fallback="host")
    assert "on host" in [finding.status for finding in tfrewrite.explain(fixed).findings]
    for seed in range(3):
        results = [(np.random.seed(seed), run(*example))[1] for run in (fixed, tf.function(original))]
        assert_close(*results)
