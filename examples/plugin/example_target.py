"""A tfrewrite target: a made-up chip that has no cosh and no sinh, and runs no Python."""

from tfrewrite.extend import Capabilities, Node, Rejection, Target

MISSING = {"Cosh", "Sinh", "PyFunc", "PyFuncStateless", "EagerPyFunc"}


class SmallChip(Target):
    capabilities = Capabilities("small-chip", float64=False, dynamic_shapes=False)
    judge = "the chip's table of ops"

    def rejects(self, node: Node) -> Rejection | None:
        return Rejection("the chip has no such op") if node.type in MISSING else None
