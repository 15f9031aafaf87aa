"""What every target answers: can you run this node, and what do you get when you run this function."""

from __future__ import annotations

import abc
from collections.abc import Sequence

from tfrewrite.engine.capabilities import Capabilities, defined_names
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.outcome import Rejection
from tfrewrite.engine.sandbox import Arrays, Runner


class TargetError(Exception):
    """The target's compiler or runtime refused a function. `node_name` is the op that it blames, if it names one."""

    def __init__(self, message: str, node_name: str | None = None) -> None:
        super().__init__(message)
        self.node_name = node_name


class NoRuntime(Exception):
    """The target's runtime can't be started here."""


class Target(abc.ABC):
    """A place where a result must run. A subclass needs only `capabilities`, `judge` and `rejects`."""

    capabilities: Capabilities
    #: The other targets whose rules serve this one too.
    families: tuple[str, ...] = ()
    #: Whether gradients run there unless the user says otherwise.
    trains = False
    #: Whether a Keras model gets there through `jit_compile=True`.
    compiles_models = False
    #: Whether plain arithmetic there passes NaN on.
    keeps_nan = True
    #: Whether open dimensions must be closed, at the sizes of the user's examples, before anything is traced.
    needs_static_shapes = False
    #: The size at which to close the first dimension of each input that has it open.
    batch_size: int | None = None
    #: Whether the runtime is held to the edge cases of each rewrite, as the CPU is, and not only to real values.
    runs_edge_cases = True
    #: Whether a cheaper rule may take the place of an earlier one. The estimate holds only where ops run one by one.
    prefers_cheap_rules = False

    def __init_subclass__(cls) -> None:
        if hasattr(cls, "capabilities"):
            defined_names.add(str(cls.capabilities))

    @property
    def name(self) -> str:
        return str(self.capabilities)

    @property
    def rule_names(self) -> tuple[str, ...]:
        """The names by which a rule can ask for this target."""
        return str(self.capabilities), *self.families

    def pixel_levels(self, original: Graph) -> Sequence[int]:
        """By how many levels of 255 each output may differ, because it comes from a translation that said so."""
        return ()

    @property
    @abc.abstractmethod
    def judge(self) -> str:
        """What decides which ops run, for the report."""

    @property
    def runtime(self) -> str:
        """What `runner` runs a function with, for the report."""
        return f"the runtime of {self.name}"

    @property
    def settings(self) -> str | None:
        """All that its verdicts depend on, beside the installed packages. With None, none is kept on disk."""
        return None

    @abc.abstractmethod
    def rejects(self, node: Node) -> Rejection | None:
        """Judges one node alone."""

    def rejects_signature(self, graph: Graph) -> dict[str, Rejection]:
        """What is wrong with the inputs of a whole result, whatever its ops are. The keys name the findings."""
        return {}

    def why_not_on_host(self, node: Node | None = None) -> str | None:
        """What keeps `fallback="host"` from leaving this node to the host; without a node, a whole function."""
        return f"{self.name} has no host to hand it to"

    def learns_from_signatures(self, graphs: Sequence[Graph]) -> bool:
        """Is shown all the functions of one module. True if it would now judge one of them otherwise."""
        return False

    def remarks(self, graph: Graph, samples: Sequence[Arrays], name: str) -> list[str]:
        """Notes for the report on a whole result, called `name`, that has passed its checks on these samples.

        Raises `TargetError` where a judge of whole programs only, such as the TPU compiler, refuses it.
        """
        return []

    def remarks_on_rewrite(self, replaced: Node, graph: Graph, sample: Arrays) -> list[str]:
        """The same for the graph that stands in for one op, once that has passed its checks."""
        return []

    def survey(self, graph: Graph) -> dict[Node, Rejection]:
        """All the nodes of a graph that can't run. A target that must see a node's surroundings overrides this."""
        return {node: rejection for node in graph.walk() if (rejection := self.rejects(node))}

    def rare_faults(self, graph: Graph) -> dict[Node, Rejection]:
        """Nodes that run, and are wrong only on rare values. `fix` mends them, and none is refused."""
        return {}

    def guarded_runner(self, graph: Graph) -> Runner | None:
        """A `runner` for made-up inputs, where those could make the runtime abort. It may raise `NoRuntime`."""
        return self.runner(graph)

    def runner(self, graph: Graph) -> Runner | None:
        """Runs the graph on the target; None where no runtime is here. It and the runner raise `TargetError`."""
        return None
