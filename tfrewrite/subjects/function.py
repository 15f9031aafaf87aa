"""Functions: `tf.function`s, concrete functions, and any other callable of tensors."""

from __future__ import annotations

import contextlib
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import tensorflow as tf

from tfrewrite import _tf
from tfrewrite._tf import distribute
from tfrewrite._tf.inlining import inlining
from tfrewrite.driver.program import Export, Fixed, Program
from tfrewrite.driver.session import Session
from tfrewrite.engine.graph import Graph
from tfrewrite.engine.outcome import Outcome
from tfrewrite.engine.replay import as_compiled_call
from tfrewrite.lift.eager import traceable
from tfrewrite.report.errors import Error, ForeignError, foreign_code, gist
from tfrewrite.subjects import distributed
from tfrewrite.subjects.arguments import Arguments, as_samples, at_batch_size, at_shapes_of, example_calls, leaf_names
from tfrewrite.subjects.plan import Plan
from tfrewrite.subjects.python_state import fingerprint

_RENEWED = "_tfrewrite_renewed"


@dataclass
class Source:
    """What a function is made of, whichever way it was given."""

    function: Callable[..., Any]
    input_signature: Sequence[Any] | None = None
    jit_compile: bool | None = None
    autograph: bool = True
    #: The module that it is a method of, whose attributes a trace fixes as constants.
    holder: Any = None

    @classmethod
    def of(cls, subject: Callable[..., Any]) -> Source:
        if isinstance(subject, tf.types.experimental.ConcreteFunction):
            return _of_concrete(subject)
        if isinstance(subject, tf.types.experimental.PolymorphicFunction):
            return cls(subject.python_function, subject.input_signature, *_tf.function_options(subject))
        return cls(subject)

    @property
    def name(self) -> str:
        return getattr(self.function, "__name__", type(self.function).__name__)


class FixedFunction:
    """Mends a function once for each signature that it is traced with."""

    def __init__(self, source: Source, session: Session) -> None:
        self._source = source
        self._session = session
        self._graphs: dict[Any, tuple[Outcome | distributed.Loop, Arguments]] = {}
        self._examples: dict[Any, Sequence[Any]] = {}
        self._state = fingerprint(source.holder)
        self._changes_seen = 0
        self._call = traceable(source.function) if source.autograph else source.function
        self._under_strategy = distributed.UnderStrategy(source.name, session, compiled=self._compiles_itself)

    def prepare(self, args: Sequence[Any], examples: Sequence[Any] = (), kwargs: Any = None) -> Export:
        """Mends and checks now what a call with these arguments would trace."""
        arguments = self._arguments(args, kwargs or {})
        self._examples[arguments.key] = examples
        with self._for_current_state():
            program, result = self._session.retry_until_verified(
                lambda: self._mend(arguments, examples, wrap_errors=True)
            )
        self._under_strategy.checked = True
        return Export(program, result, self._input_names(arguments), leaf_names(result.structure, "output"))

    def _input_names(self, arguments: Arguments) -> list[str]:
        args, kwargs = arguments.filled(arguments.inputs)
        parameters = self._signature.parameters.values() if self._signature else ()
        names = [p.name for p in parameters if p.kind in (p.POSITIONAL_ONLY, p.POSITIONAL_OR_KEYWORD)]
        return leaf_names([[{name: arg} for name, arg in zip(names, args)], args[len(names) :], kwargs], "input")

    def as_tf_function(self) -> Any:
        source = self._source

        def fixed(*args: Any, **kwargs: Any) -> Any:
            with self._for_current_state():
                arguments = self._arguments(args, kwargs)
                return self._traced(arguments, arguments.inputs)

        def renewed(current: Any) -> Any:
            self._notice_changes()
            return current if self._changes_seen == changes_seen else self.as_tf_function()

        changes_seen = self._changes_seen
        vars(fixed)[_RENEWED] = renewed
        fixed.__name__ = source.name
        fixed.__doc__ = getattr(source.function, "__doc__", None)
        if self._signature is not None:
            fixed.__signature__ = self._signature  # type: ignore[attr-defined]
        # What is left for the host can't be inside a compiled function.
        jit_compile = None if self._compiles_itself or self._session.error() else source.jit_compile

        def inlined(args: Any, kwargs: Any) -> Any:
            if source.input_signature is not None:
                return self._inlined_as_declared(args, kwargs) if _tf.calls_hide_constants() else NotImplemented
            # In a MirroredStrategy's replica, only a plain function can apply gradients.
            in_replica = not jit_compile and distribute.in_replica_thread() and not tf.executing_eagerly()
            return fixed(*args, **kwargs) if in_replica or _tf.calls_hide_constants() else NotImplemented

        return inlining(tf.function(fixed, source.input_signature, autograph=False, jit_compile=jit_compile), inlined)

    def _inlined_as_declared(self, args: Any, kwargs: Any) -> Any:
        """Arguments that don't fit the signature are left to TensorFlow, which says why."""
        declared = self._arguments(self._source.input_signature or (), {})
        try:
            given = self._arguments(args, kwargs)
            tensors = declared.fitted(given.filled(given.inputs))
        except (Error, TypeError, ValueError):
            return NotImplemented
        with self._for_current_state():
            return self._traced(declared, tensors)

    @property
    def _compiles_itself(self) -> bool:
        return bool(self._source.jit_compile and self._session.options.fallback)

    def _notice_changes(self) -> None:
        if (state := fingerprint(self._source.holder)) != self._state:
            self._graphs.clear()
            self._state, self._changes_seen = state, self._changes_seen + 1

    @contextlib.contextmanager
    def _for_current_state(self) -> Iterator[None]:
        self._notice_changes()
        yield
        self._state = fingerprint(self._source.holder)  # What tracing itself changed is no reason to trace again.

    @functools.cached_property
    def _signature(self) -> inspect.Signature | None:
        try:
            return inspect.signature(self._source.function)
        except (TypeError, ValueError):
            return None

    def _arguments(self, args: Sequence[Any], kwargs: dict[str, Any]) -> Arguments:
        if self._signature is None:
            return Arguments((tuple(args), kwargs))
        try:
            bound = self._signature.bind(*args, **kwargs)
        except TypeError as error:
            raise Error(f"`inputs` doesn't fit the arguments of {self._source.name}: {error}.") from None
        bound.apply_defaults()
        return Arguments((bound.args, bound.kwargs))

    def _traced(self, arguments: Arguments, tensors: Sequence[tf.Tensor]) -> Any:
        flat = functools.partial(self._flat, arguments)
        if tf.distribute.has_strategy():
            return self._under_strategy.call(flat, tensors)
        if arguments.key not in self._graphs:
            examples = self._examples.get(arguments.key, ())
            try:
                self._session.retry_until_verified(lambda: self._mend(arguments, examples, wrap_errors=False))
            except BaseException:
                self._graphs.pop(arguments.key, None)
                raise
        outcome, _ = self._graphs[arguments.key]
        if isinstance(outcome, distributed.Loop):
            return outcome.call(lambda: flat(*tensors), tensors, self._session)
        if not (outcome.changes or outcome.hosted or self._compiles_itself):
            return flat(*tensors)
        graph, replay = outcome.graph, self._session.replay_for(outcome, compiled=self._compiles_itself)
        return graph.pack(replay.run(graph, [*tensors, *graph.enclosed]))

    def _flat(self, arguments: Arguments, *tensors: tf.Tensor) -> Any:
        args, kwargs = arguments.filled(tensors)
        return self._call(*args, **kwargs)

    def _stays_compiled(self) -> bool:
        """Whether the result is one XLA program whatever is found in it, which a tape may then be put around."""
        session = self._session
        whole = session.options.strict and not session.options.fallback
        return whole and session.target.capabilities.uses_xla and session.trains()

    def _mend(self, arguments: Arguments, examples: Sequence[Any], *, wrap_errors: bool) -> tuple[Program, Graph]:
        flat = lambda *tensors: self._flat(arguments, *tensors)
        samples = as_samples(examples, arguments.specs)
        try:
            with foreign_code():
                if wrap_errors:
                    graph, is_step = distributed.trace_example(flat, arguments.specs, self._session)
                else:
                    graph, is_step = self._session.trace(flat, arguments.specs), False
        except ForeignError as failed:
            if not wrap_errors:
                raise failed.error from None
            raise Error(
                f"{self._source.name} can't be traced with these inputs: {gist(failed.error)}"
            ) from failed.error
        is_loop = distributed.is_loop(graph, self._session)
        if self._source.jit_compile and not (is_loop or is_step) and self._stays_compiled():
            graph = as_compiled_call(graph)
        program = Program(graph, samples, name=self._source.name)
        if is_loop:
            loop = distributed.mend_loop(program, self._session)
            if not is_step:
                self._graphs[arguments.key] = loop, arguments
            return program, graph
        outcome = self._session.mend(program)
        self._session.confirm(program, outcome)
        # The arguments are kept so that the ids in their key stay theirs.
        self._graphs[arguments.key] = outcome, arguments
        return program, outcome.graph


def fix(
    subject: Callable[..., Any], inputs: Any, session: Session, export_as: str = "serving_default", holder: Any = None
) -> Fixed:
    source = Source.of(subject)
    source.holder = holder
    examples = example_calls(inputs)
    if session.target.batch_size and source.input_signature is not None:
        source.input_signature, examples = at_batch_size(source.input_signature, examples, session.target.batch_size)
    if session.target.needs_static_shapes and examples and source.input_signature is not None:
        source.input_signature, examples = at_shapes_of(source.input_signature, examples[0]), examples[:1]
    fixed = FixedFunction(source, session)
    if source.input_signature is None and not examples:
        return Fixed(fixed.as_tf_function(), deferred=True)
    if source.input_signature is None:
        examples = [e for e in examples if Arguments(e).key == Arguments(examples[0]).key]
    plan = Plan(session, alone=not session.attempting)

    def attempt() -> Fixed:
        if plan.uncompiled:
            plan.restate()
            return Fixed(_uncompiled(subject, source))
        with plan.retreating():
            export = fixed.prepare(examples[0] if source.input_signature is None else source.input_signature, examples)
            return Fixed(fixed.as_tf_function(), {export_as: export})
        return Fixed(None)

    return session.retry_until_verified(attempt)


def _uncompiled(subject: Callable[..., Any], source: Source) -> Callable[..., Any]:
    if isinstance(subject, tf.types.experimental.PolymorphicFunction | tf.types.experimental.ConcreteFunction):
        return tf.function(source.function, source.input_signature, autograph=source.autograph, jit_compile=False)
    return functools.wraps(subject, updated=())(lambda *args, **kwargs: subject(*args, **kwargs))


def renewed(fixed: Any) -> Any:
    """A result of `fix` as it is; or, if its holder's attributes have changed, a new one with no traces."""
    return vars(fixed.python_function)[_RENEWED](fixed)


def _of_concrete(concrete: Any) -> Source:
    """A function of the concrete function's tensor arguments, by position and by name."""
    structured = concrete.structured_input_signature
    if structured is None:
        inputs = concrete.inputs[: len(concrete.inputs) - len(concrete.captured_inputs)]
        structured = [tf.TensorSpec(x.shape, x.dtype, x.op.name) for x in inputs], {}
    args, kwargs = structured
    positions = [i for i, arg in enumerate(args) if Arguments(arg).inputs]
    keywords = [name for name, arg in kwargs.items() if Arguments(arg).inputs]
    declared = list(concrete.function_type.parameters) if concrete.structured_input_signature else []
    names = [declared[i] if i < len(declared) else f"args_{i}" for i in positions] + keywords

    def function(*values: Any) -> Any:
        given = dict(zip(positions, values))
        named = dict(zip(keywords, values[len(given) :]))
        if any(type(leaf).__name__ == "UnknownArgument" for leaf in tf.nest.flatten(structured)):
            # The Python objects that it was traced with are not recorded, so only its flat signature can be met.
            return concrete(*Arguments((list(given.values()), named)).inputs)
        return concrete(*(given.get(i, arg) for i, arg in enumerate(args)), **named)

    function.__name__ = concrete.graph.name
    parameters = [
        inspect.Parameter(_tf.parameter_name(name), inspect.Parameter.POSITIONAL_OR_KEYWORD) for name in names
    ]
    function.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    signature = [args[i] for i in positions] + [kwargs[name] for name in keywords]
    return Source(function, signature, _tf.must_compile(concrete) or None, autograph=False)
