"""What a plugin needs beyond `tfrewrite.rule`, `tfrewrite.translates` and `tfrewrite.Decline`."""

from tfrewrite.engine.capabilities import Capabilities
from tfrewrite.engine.control_flow import rebuild
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.outcome import Rejection
from tfrewrite.engine.replay import emit, gradient_of
from tfrewrite.engine.rule import Sample, lowering, note, pipeline
from tfrewrite.engine.sandbox import Result
from tfrewrite.targets.base import Target, TargetError

__all__ = [
    "Capabilities",
    "Graph",
    "Node",
    "Rejection",
    "Result",
    "Sample",
    "Target",
    "TargetError",
    "emit",
    "gradient_of",
    "lowering",
    "note",
    "pipeline",
    "rebuild",
]
