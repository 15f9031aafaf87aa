"""Writes a failure as a script that needs nothing of the fuzzer."""

import textwrap
from pathlib import Path

from . import inputs

_FUNCTION = """
fixed, report = on_target(function, signature, {target!r}, example, {training})
original = tf.function(function, input_signature=signature)
if {gradients}:
    original, fixed = with_gradients(original), compiled_with_gradients(fixed, signature)
print(report)
{change}
for arguments in trials * {calls}:
    got = [np.array(output) for output in fixed(*arguments)]
    print("got     ", got)
    want = [np.array(output) for output in original(*arguments)]
    print("expected", want)
    if not {random}:
        for new, old in zip(got, want):
            np.testing.assert_allclose(new, old, rtol=1e-4 if old.dtype.kind == "f" else 0, strict=True)
"""

_DATASET = """
original = pipeline(source_of([example] * 12 + trials, signature))
fixed = tfrewrite.fix(original, "tpu")
print(tfrewrite.explain(fixed))
{change}
for epoch in range(2):
    got = list(fixed.as_numpy_iterator())
    print("got     ", got[-3:])
    want = list(original.as_numpy_iterator())
    print("expected", want[-3:])
    if not {random}:
        for new, old in zip(tf.nest.flatten(got), tf.nest.flatten(want), strict=True):
            np.testing.assert_allclose(new, old, rtol=1e-4 if old.dtype.kind == "f" else 0, strict=True)
"""


def script(program, verdict):
    """It fails as the program did. For a random program it prints draws, to be read beside the verdict."""
    trials = inputs.trials(program)
    trials = trials if verdict.trial is None else [trials[verdict.trial]]
    specs = (f"tf.TensorSpec({program.shape(p)}, tf.{p.dtype}, {p.name!r})" for p in program.parameters)
    run = (_DATASET if program.kind == "dataset" else _FUNCTION).format(
        **vars(program), training=program.training, calls=3 if program.random else 1
    )
    parts = [
        textwrap.indent(f"{verdict.outcome} on {program.target}: {verdict.detail or verdict.reason}", "# ", bool),
        Path(__file__).with_name("runtimes.py").read_text(encoding="utf-8").split("\n", 2)[2],
        f"set_seed({program.global_seed})",
        program.source,
        f"signature = [{', '.join(specs)}]",
        f"example = {_literal(inputs.example(program))}",
        f"trials = [{', '.join(map(_literal, trials))}]",
        run,
    ]
    return "\n".join(parts)


def _literal(arrays):
    return "(" + "".join(f"np.{a.dtype}({a.ravel().tolist()}).reshape{a.shape}, " for a in arrays) + ")"
