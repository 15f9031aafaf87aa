"""What a plugin needs beyond `tfrewrite.rule`, `tfrewrite.translates` and `tfrewrite.Decline`."""

from tfrewrite.engine.control_flow import rebuild
from tfrewrite.engine.graph import Graph, Node
from tfrewrite.engine.replay import emit, gradient_of
from tfrewrite.engine.rule import Sample, lowering, note, pipeline

__all__ = ["Graph", "Node", "Sample", "emit", "gradient_of", "lowering", "note", "pipeline", "rebuild"]
