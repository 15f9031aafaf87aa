"""What passes between the generator and a worker: a program, and the verdict on it."""

from dataclasses import dataclass

KINDS = ("callback", "graph", "dataset")
RIGHT, REFUSED, TOLD, INVALID, WRONG, CRASHED = OUTCOMES = ("right", "refused", "told", "invalid", "wrong", "crashed")


@dataclass(frozen=True)
class Parameter:
    name: str
    dtype: str
    #: None stands for the batch.
    shape: tuple[int | None, ...]
    #: Whether its batch may be 1 where that of the others is not.
    broadcasts: bool = False


@dataclass(frozen=True)
class Program:
    """`source` defines `function`, of the parameters. For a dataset it also defines `pipeline`."""

    kind: str
    target: str
    source: str
    parameters: tuple[Parameter, ...]
    #: Decides the example that `fix` is given, and the inputs that it never sees.
    input_seed: int = 0
    global_seed: int | None = None
    #: The batch size, if the signature closes it.
    batch: int | None = None
    gradients: bool = False
    random: bool = False
    #: A statement that changes Python state after `fix`, and the names by which a message may call that state.
    change: str = ""
    changed_names: tuple[str, ...] = ()

    @property
    def training(self):
        """Mending gradients takes most of a graph's time, so that is left out where they are not compared."""
        return False if self.kind == "graph" and not self.gradients else None

    def shape(self, parameter):
        return [self.batch if size is None else size for size in parameter.shape]


@dataclass(frozen=True)
class Verdict:
    outcome: str
    #: The same for all programs that fail or are refused in the same way.
    reason: str = ""
    detail: str = ""
    #: The position, among the program's trials, of the input that shows it.
    trial: int | None = None
    #: On how many inputs the result agreed with the original, and on how many rounding left nothing to compare.
    agreed: int = 0
    undecided: int = 0

    @property
    def failed(self):
        return self.outcome in (WRONG, CRASHED)
