"""A tfrewrite target: a made-up chip that has no hyperbolic functions and runs no Python."""

from tfrewrite.extend import Capabilities, Node, Rejection, Target

MISSING = {"Cosh", "Sinh", "Tanh", "PyFunc", "PyFuncStateless", "EagerPyFunc"}


class SmallChip(Target):
    capabilities = Capabilities("small-chip", float64=False, dynamic_shapes=False)
    judge = "the chip's table of ops"

    def rejects(self, node: Node) -> Rejection | None:
        return Rejection("the chip has no such op") if node.type in MISSING else None
