"""Image and layer kernels that TFLite accepts and gets wrong."""

from tfrewrite.engine.graph import Node


def _grouped(node: Node) -> str | None:
    """For a 3-D convolution, or the gradient of any convolution for its input."""
    images, weights = (node.inputs[0] if node.type == "Conv3D" else node.outputs[0]).shape, node.inputs[1].shape
    if images.rank is None or weights.rank is None:
        return None
    sizes = images[node.attrs["data_format"].index("C")], weights[-2]
    return "fails on channels in groups" if None not in sizes and sizes[0] != sizes[1] else None


def _suppression_in_tflite(node: Node) -> str:
    if not node.attrs.get("pad_to_max_output_size"):
        return "pads its output"
    return "takes boxes with equal scores in another order, and drops a box whose overlap equals the threshold"


def _running_sum(node: Node) -> str | None:
    channels = node.inputs[0].shape.with_rank(4)[3]
    if channels is not None and channels > 384 and node.attrs["beta"] in (0.5, 1):
        return None  # There TensorFlow's own kernel does the same.
    return "keeps a running sum of squares, which loses small channels after a large one"


FAULTS = {
    "LRN": _running_sum,
    **dict.fromkeys(["Conv3D", "Conv2DBackpropInput", "Conv3DBackpropInputV2"], _grouped),
    **dict.fromkeys([f"NonMaxSuppressionV{version}" for version in (3, 4, 5)], _suppression_in_tflite),
}
