"""The fuzzer can be believed: it sees a small difference, excuses only rounding, and outlives its worker."""

import dataclasses
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import tensorflow as tf
from fuzz import campaign, draws, inputs
from fuzz.oracle import UNDECIDED, Oracle, attempt
from fuzz.program import CRASHED, INVALID, RIGHT, TOLD, WRONG, Parameter, Program, Verdict
from fuzz.rounding import Rounding, Wrapped
from fuzz.runtimes import with_gradients
from fuzz.scripts import script
from fuzz.shrinking import shrink
from fuzz.worker import Worker


def program_of(*lines, target="xla", kind="callback", before=""):
    body = "".join(f"    {line}\n" for line in lines)
    source = f"import numpy as np\nimport tensorflow as tf\n{before}\ndef function(v):\n{body}"
    return Program(kind, target, source, (Parameter("v", "float32", (None,)),))


def outcome(expression, values, got, target="xla", notes=()):
    program = program_of(f"return [np.float32({expression})]", target=target)
    wrapped = Wrapped(program.source)

    def rerun(rounding, arguments):
        with np.errstate(all="ignore"):
            return attempt(wrapped.rounded_by(rounding), arguments)

    arguments = (np.float32(values),)
    return Oracle(program, notes, rerun).judge(arguments, [np.float32(got)], rerun(Rounding(), arguments))[0]


@pytest.mark.parametrize(
    ("expression", "values", "got", "expected"),
    [
        ("np.exp(v)", [1], [2.71828], RIGHT),
        ("np.exp(v)", [1], [2.7193], WRONG),
        ("v * 0.5", [100, 0], [50, 1e-6], WRONG),
        ("v * 2 > 1", [0.5], [1], WRONG),  # A tie on the grid is exact.
        ("v // 0.1", [0.5], [5], WRONG),
        ("np.floor(v / 49 * 49)", [1], [0], RIGHT),  # This one is decided by rounding.
        ("np.floor(v / 49 * 49)", [1.5], [0], WRONG),
        ("np.exp(v) - 2.7182817", [1], [3e-7], RIGHT),
        ("v[:1]", [1, 2], 1, WRONG),
        ("v.max()", [], np.nan, UNDECIDED),  # Where the original raises, floats must be NaN.
        ("v.max()", [], -np.inf, WRONG),
        ("v / v", [0], [np.inf], WRONG),
    ],
)
def test_only_rounding_is_excused(expression, values, got, expected):
    assert outcome(expression, values, got) == expected


def test_a_limit_excuses_only_the_inputs_that_it_is_about():
    assert outcome("v / v", [0], [np.inf], target="tflite") == UNDECIDED
    assert outcome("v / v", [1], [np.inf], target="tflite") == WRONG
    power, notes = "int(v[0]) ** 30 % 7", ["net.py:3: integers wrap at 64 bits"]
    assert outcome(power, [9], 5, notes=notes) == TOLD
    assert outcome(power, [2], 5, notes=notes) == WRONG
    assert outcome(power, [9], 5, notes=["net.py:64: what the callback prints is dropped"]) == WRONG


def test_a_note_on_gradients_excuses_only_gradients_and_only_at_a_tie():
    program = program_of("return [tf.nn.max_pool2d(v, 2, 1, 'SAME')]", kind="graph")
    wrapped, note = (
        Wrapped(program.source),
        "under XLA, the gradient may go to another of a padded window's equal",
    )
    rerun = lambda rounding, arguments: attempt(with_gradients(wrapped.rounded_by(rounding)), arguments)  # noqa: E731

    def judged(pixels, value_error, notes):
        arguments = (np.float32(pixels).reshape(1, 2, 2, 1),)
        value, gradient = want = rerun(Rounding(), arguments)
        return Oracle(program, notes, rerun).judge(arguments, [value + value_error, gradient + 1], want, 1)[0]

    assert judged([3, 3, 1, 0], 0, [note]) == TOLD
    assert {judged([3, 3, 1, 0], 1, [note]), judged([3, 2, 1, 0], 0, [note]), judged([3, 3, 1, 0], 0, [])} == {WRONG}


def test_draws_must_be_independent_between_sites_calls_and_epochs():
    rng = np.random.default_rng(0)

    def calls():
        return [[rng.normal(size=3), rng.normal(size=3)] for _ in range(draws.CALLS)]

    want = calls()
    assert not draws.difference(calls(), want, epoch=100)
    assert "sites" in draws.difference([[one, one] for one, _ in calls()], want)
    assert "calls" in draws.difference([call for call in calls()[::2] for _ in range(2)], want)
    assert "epochs" in draws.difference(calls()[:100] * 4, want, epoch=100)
    assert "distribution" in draws.difference([[one + 1, other] for one, other in calls()], want)


def test_programs_differ_and_half_are_callbacks():
    programs = [next(campaign.candidates(0, number, campaign.DEFAULT_KINDS)) for number in range(100)]
    assert len({program.source for program in programs}) == 100
    assert sum(program.kind == "callback" for program in programs) == 50
    assert {program.global_seed is None for program in programs} == {True, False}
    batches = {len(trial[0]) for program in programs for trial in inputs.trials(program)}
    assert {0, 1} <= batches and inputs.EXAMPLE_BATCH not in batches


def test_shrinking_keeps_the_fault_and_its_budget():
    program = program_of("a = tf.sin(v) + tf.cos(v)", "b = tf.exp(tf.cosh(a * 2) - 1)", "c = a * a", "return [b, c]")
    tries = []

    def judge(program, _):
        namespace = {}
        exec(program.source, namespace)
        try:
            graph = tf.function(namespace["function"], autograph=False).get_concrete_function(tf.ones(2)).graph
        except (NameError, TypeError, ValueError):
            return Verdict(INVALID)
        tries.append(program)
        return Verdict(WRONG if any(op.type == "Cosh" for op in graph.get_operations()) else RIGHT)

    shrink(program, Verdict(WRONG), judge, budget=3)
    assert len(tries) == 3
    smallest, _ = shrink(program, Verdict(WRONG), judge, budget=30)
    assert "tf.cosh" in smallest.source and smallest.source.count("tf.") == 1


def test_a_worker_is_replaced_when_it_hangs_or_crashes():
    good = program_of("return [tf.cosh(v)]", kind="graph", target="tflite")
    with Worker(timeout=1) as worker:
        hung = worker.judge(dataclasses.replace(good, source="import time\ntime.sleep(600)"))
        worker.timeout = 300
        crashed = worker.judge(dataclasses.replace(good, source="import os\nos._exit(3)"))
        after = worker.judge(good)
    assert (hung.outcome, hung.reason) == (CRASHED, "the process hung")
    assert (crashed.outcome, crashed.reason) == (CRASHED, "the process ended with status 3")
    assert after.outcome == RIGHT and after.agreed > 20


def test_a_script_runs_as_it_is(tmp_path, capsys):
    program = program_of("return [tf.cosh(v)]", kind="graph", target="tflite")
    (tmp_path / "failure.py").write_text(script(program, Verdict(WRONG, trial=0)), encoding="utf-8")
    runpy.run_path(str(tmp_path / "failure.py"))
    assert "expected [array(" in capsys.readouterr().out


def test_a_seeded_run_finds_nothing(tmp_path):
    """In a process of its own, because hypothesis draws on the constants of whatever modules are loaded."""
    command = [sys.executable, "-m", "fuzz", "--seed=0", "--count=20", "--workers=1", "--shrink=0", f"--out={tmp_path}"]
    done = subprocess.run(command, cwd=Path(__file__).parent, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    right, *_ = map(int, next(line for line in done.stdout.splitlines() if line.startswith("all ")).split()[1:])
    assert "20 programs" in done.stdout and right >= 14, done.stdout
