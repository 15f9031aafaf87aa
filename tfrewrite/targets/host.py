"""The CPU that runs an input pipeline. It has every kernel, strings and files, but no Python."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence

from tfrewrite.engine.analysis.dependence import dependents
from tfrewrite.engine.capabilities import Capabilities
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.outcome import Rejection
from tfrewrite.engine.sandbox import Runner, Sandbox
from tfrewrite.targets.base import Target

CALLBACKS = frozenset({"PyFunc", "PyFuncStateless", "EagerPyFunc"})
NO_PYTHON = "a remote worker can't call back into Python"
FREEZE = "write its batches to files once with tfrewrite.freeze(source, folder), which freezes random augmentation"


def remedy_for_python(has_cache: bool) -> str:
    cache = "pass cache=folder to run what has no translation once for each element, and store it; or "
    return f"{'' if has_cache else cache}write it with TensorFlow ops; or {FREEZE}"


class Host(Target):
    """Rules know it as "host". A report calls it by the name of the target that it feeds."""

    capabilities = Capabilities("host", is_host=True)

    def __init__(
        self,
        name: str = "host",
        levels: Mapping[str, Sequence[int]] | None = None,
        is_stored: Callable[[Node], bool] = lambda node: False,
        has_cache: bool = False,
    ) -> None:
        """`levels` has those of each callback's outputs, by its token. Translations add to it as they run.

        A callback that `is_stored` will be replaced by a read from the cache.
        """
        self._is_stored, self._has_cache = is_stored, has_cache
        self._name = name
        self._levels = {} if levels is None else levels

    @property
    def name(self) -> str:
        return self._name

    def pixel_levels(self, original: Graph) -> Sequence[int]:
        total = [0] * len(original.outputs)
        for node in (node for node in original.walk() if node.type in CALLBACKS):
            own = list(zip(node.outputs, self._levels.get(node.attrs["token"], ())))
            derived = [(dependents(original, [value]), levels) for value, levels in own if levels]
            for i, output in enumerate(original.outputs):
                total[i] += max((levels for values, levels in derived if output in values), default=0)
        return total

    @property
    def judge(self) -> str:
        return "a search of the pipeline for Python callbacks"

    @property
    def runtime(self) -> str:
        return "TensorFlow on the CPU"

    def rejects(self, node: Node) -> Rejection | None:
        if node.type not in CALLBACKS or self._is_stored(node):
            return None
        return Rejection(NO_PYTHON, remedy=remedy_for_python(self._has_cache))

    def why_not_on_host(self, node: Node | None = None) -> str | None:
        return None

    def runner(self, graph: Graph) -> Runner | None:
        return Sandbox(graph).runner()
