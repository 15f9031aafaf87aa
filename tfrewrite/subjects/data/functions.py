"""Takes the Python callbacks out of the functions that a pipeline calls, with the ordinary engine."""

from __future__ import annotations

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from tfrewrite import _tf
from tfrewrite._tf import data as internals
from tfrewrite.driver.program import Program
from tfrewrite.driver.session import Session
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.replay import Replay, emit
from tfrewrite.engine.runtime import draws
from tfrewrite.engine.sandbox import Arrays, Sandbox, as_array, draws_random_numbers
from tfrewrite.extend.arrays import host
from tfrewrite.extend.data import Translated
from tfrewrite.lift import hosting
from tfrewrite.report.errors import Decline, MismatchError, UnsupportedError
from tfrewrite.report.findings import FIXED
from tfrewrite.subjects.data import comparisons, probe
from tfrewrite.subjects.data.cache import stage
from tfrewrite.targets.host import CALLBACKS, FREEZE, NO_PYTHON, Host
from tfrewrite.verify.compare import Disagreement
from tfrewrite.verify.rewrites import Measurement

# Dataset ops that call one function on each element. Their inputs start with the dataset and `other_arguments`.
_ELEMENTWISE = (
    "MapDataset ParallelMapDatasetV2 FilterDataset TakeWhileDataset FlatMapDataset InterleaveDataset "
    "ParallelInterleaveDatasetV4"
).split()
_HANDLES = (tf.variant, tf.resource)


def traced(session: Session, function: Any, old_input: tf.data.Dataset, new_input: tf.data.Dataset) -> Graph:
    """A step's function, with the shapes that are known now that the callbacks before it are gone."""
    old, new = (internals.flat_specs(dataset.element_spec) for dataset in (old_input, new_input))
    graph = session.trace(function, old)
    if new != old:
        with contextlib.suppress(ValueError):  # A branch for other ranks may not fit them.
            return session.trace(lambda *flat: Replay().run(graph, flat), new)
    return graph


def mend_nested(
    session: Session, graph: Graph, examples: Sequence[Arrays], name: str, source: stage.Source | None = None
) -> Graph:
    """Also mends the datasets that the function makes, as an `interleave`'s does. Records all in the session.

    Only with its `source` can a function's callbacks be cached.
    """
    if _calls_python(graph):
        mend = lambda graph, defers: _mend(session, graph, examples, name, defers=defers)
        best, inner = mend(graph, False)
        left = inner.left_undone()
        if left and session.options.cache is not None:
            try:
                if source is None:
                    raise Decline("it is in a nested dataset")
                best, inner = stage.stored(graph, best, source, session.options.cache, mend)
            except Decline as declined:
                for finding in left:
                    session.refuse(
                        finding.op,
                        finding.location,
                        f"{finding.reason}; it can't be cached, because {declined}",
                        FREEZE,
                    )
                return best
        graph = best
        session.include(inner)
    tried = set()
    while node := next((n for n in graph.walk() if n.origin not in tried and _inner_callbacks(n)), None):
        tried.add(node.origin)
        if node.type in _ELEMENTWISE:
            graph = _mend_inner(session, graph, node, examples, name)
        else:
            reason = f"{NO_PYTHON}; callbacks in a nested {node.type} are not translated"
            session.refuse(min(_inner_callbacks(node)), node.origin.location, reason, FREEZE)
    return graph


def translate(session: Session, function: Callable[[np.ndarray], Any], examples: Sequence[np.ndarray]) -> Translated:
    """The `Translate` that a pipeline is given."""
    spec = tf.TensorSpec(examples[0].shape, examples[0].dtype)
    dtype = examples[0].dtype
    name = getattr(function, "__name__", type(function).__name__)

    def on_a_copy(array: np.ndarray) -> np.ndarray:
        return np.asarray(function(array.copy()), dtype)

    original = session.trace(lambda x: tf.numpy_function(on_a_copy, [x], spec.dtype), [spec])
    graph, inner = _mend(session, original, [[example] for example in examples], name)
    report = inner.report()
    reasons = "; ".join(f.reason.removeprefix(f"{NO_PYTHON}; ") for f in report.findings if f.status != FIXED)
    if reasons:
        failure = Disagreement if isinstance(inner.error(), MismatchError) else Decline
        raise failure(f"{name} can't be translated: {reasons}")
    for finding in report.findings:
        measurement = None if finding.tolerance is None else Measurement(finding.max_error, finding.tolerance)
        session.record_fix(finding.op, name, finding.rule or "", finding.reason, measurement)
        session.note(*(type(note)(note.replace(finding.location, name)) for note in inner.notes))
    ops = frozenset(node.type for node in graph.walk())

    def translated(x: tf.Tensor, number: tf.Tensor | None = None) -> tf.Tensor:
        if number is not None:
            draws.use_key(number)
        return Replay().run(graph, [x])[0]

    return Translated(translated, ops, draws_random_numbers(graph))


def _mend(
    session: Session, graph: Graph, examples: Sequence[Arrays], name: str, *, defers: bool = False
) -> tuple[Graph, Session]:
    """The best graph to be had, and the session that made it."""
    evidence = hosting.Evidence(
        functools.cache(functools.partial(_arguments_of, graph, examples)),
        defers=defers,
        gives_up_branches=not (session.options.cache or session.options.fallback),
    )
    inner = Session(
        Host(levels=evidence.levels, is_stored=stage.is_deferred, has_cache=session.options.cache is not None),
        session.registry,
        dataclasses.replace(session.options, training=False, strict=True),
    )
    if session.options.verify:
        evidence.judge = functools.partial(_objection, inner)
    checked = graph
    if any(value.dtype in _HANDLES for value in graph.outputs):
        # A dataset or a ragged tensor can't be compared, but what the callbacks give on the way to it can.
        calls = [node for node in graph.nodes if _calls_python(Graph([], [], [node]))]
        checked = graph.only([v for node in calls for v in node.outputs if v.used and v.dtype not in _HANDLES])
    program = Program(checked, examples, name=name, guessed=True)
    graphs = [graph]

    def attempt() -> None:
        outcome = inner.mend(program)
        inner.confirm(program, outcome)
        graphs.append(outcome.graph if checked is graph else inner.mend(Program(graph, name=name)).graph)

    with contextlib.suppress(UnsupportedError, MismatchError), host(), hosting.shown(evidence):
        inner.retry_until_verified(attempt)
    for what, levels in evidence.inexact.items():
        inner.note(f"{name}: for {what}, pixels may differ by {levels} of 255 levels")
    return graphs[-1], inner


def _objection(session: Session, compared: Any) -> str | None:
    try:
        comparisons.check(compared, session)
    except Disagreement as disagreement:
        return f"it failed its check: {disagreement}"
    return None


def _arguments_of(graph: Graph, examples: Sequence[Arrays], token: str) -> list[Arrays]:
    """What the callback with this token is given for each example, as far as that can be had without Python."""
    node = next((node for node in graph.nodes if node.type in CALLBACKS and node.attrs["token"] == token), None)
    before = None if node is None else graph.only(node.inputs)
    if before is None or _calls_python(before):
        return []
    found, run = list[Arrays](), Sandbox(before).runner()
    for example in examples:
        with contextlib.suppress(tf.errors.OpError):
            found.append(run(example).outputs)
    return found


def _calls_python(graph: Graph) -> bool:
    return any(node.type in CALLBACKS for node in graph.walk())


def _inner_callbacks(node: Node) -> set[str]:
    """Those in the functions of a dataset op, which the engine doesn't look into."""
    names = [] if node.bodies else [value.func.name for value in node.raw_attrs.values() if value.func.name]
    return {op for name in names for op in probe.callbacks_in(_tf.function_graph(node.op, name).as_graph_def())}


def _mend_inner(session: Session, graph: Graph, node: Node, examples: Sequence[Arrays], name: str) -> Graph:
    (attribute,) = (key for key, value in node.raw_attrs.items() if value.func.name)
    function_name = node.raw_attrs[attribute].func.name
    others = node.inputs[1 : 1 + len(node.attrs["Targuments"])]
    placeholders = _tf.function_graph(node.op, function_name).inputs
    element = [tf.TensorSpec(x.shape, x.dtype) for x in placeholders[: len(placeholders) - len(others)]]
    # Tables and variables are closed over again, so that the checks can run with them.
    eager = dict(graph.captures)
    passed = [i for i, value in enumerate(others) if value not in eager]

    def call(*flat: tf.Tensor) -> Any:
        given = dict(zip(passed, flat[len(element) :]))
        rest = [given[i] if i in given else _tf.current_graph().capture(eager[v]) for i, v in enumerate(others)]
        return internals.nested_function(node.op, function_name)(*flat[: len(element)], *rest)

    specs = element + [tf.TensorSpec(others[i].shape, others[i].dtype) for i in passed]
    source = graph.only([node.inputs[0], *(others[i] for i in passed)]) if node in graph.nodes else None
    inner_examples = _elements_made(source, element, examples) if source else []
    mended = mend_nested(session, session.trace(call, specs), inner_examples, name)

    def for_each_element(*flat: tf.Tensor) -> list[tf.Tensor]:
        if draws.has_introduced_ops(mended):
            draws.vary_key()
        return Replay().run(mended, flat)

    function = tf.function(for_each_element, autograph=False).get_concrete_function(*specs)

    class WithNewFunction(Replay):
        def plain(self, other: Node, inputs: list[Any]) -> Sequence[Any]:
            if other is not node:
                return super().plain(other, inputs)
            arguments = [inputs[1 + i] for i in passed] + list(
                map(_tf.current_graph().capture, function.captured_inputs)
            )
            changed = {attribute: function, "Targuments": [argument.dtype for argument in arguments]}
            return emit(node, [inputs[0], *arguments, *inputs[1 + len(others) :]], **changed)

    return WithNewFunction().retrace(graph)


def _elements_made(source: Graph, element: list[tf.TensorSpec], examples: Sequence[Arrays]) -> list[Arrays]:
    """`source` gives a dataset and then other arguments. Each result is an element, followed by those."""
    unsafe = any(
        node.type in CALLBACKS or node.type.startswith(("CacheDataset", "SnapshotDataset")) or _inner_callbacks(node)
        for node in source.walk()
    )
    if unsafe or any(value.dtype in _HANDLES for value in source.outputs[1:]):
        return []
    found: list[Arrays] = []
    make = Sandbox(source).function()
    for example in examples[: probe.EXAMPLES // 2]:
        with contextlib.suppress(tf.errors.OpError):
            handle, *others = make(*(tf.constant(x, value.dtype) for x, value in zip(example, source.inputs)))
            dataset = tf.data.experimental.from_variant(handle, tuple(element))
            found += [[*flat, *map(as_array, others)] for flat in probe.first_elements(dataset, 2)]
    return found
