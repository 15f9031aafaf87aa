"""Image and layer kernels that a target accepts and gets wrong."""

from tfrewrite.engine.graph import Node


def _grouped(node: Node) -> str | None:
    """For a 3-D convolution, or the gradient of any convolution for its input."""
    images, weights = (node.inputs[0] if node.type == "Conv3D" else node.outputs[0]).shape, node.inputs[1].shape
    if images.rank is None or weights.rank is None:
        return None
    sizes = images[node.attrs["data_format"].index("C")], weights[-2]
    return "fails on channels in groups" if None not in sizes and sizes[0] != sizes[1] else None


def _explicitly_padded(node: Node) -> str | None:
    return "fails on explicit padding" if node.attrs["padding"] == "EXPLICIT" else None


def _suppression_in_tflite(node: Node) -> str:
    if not node.attrs.get("pad_to_max_output_size"):
        return "pads its output"
    return "takes boxes with equal scores in another order, and drops a box whose overlap equals the threshold"


def _spreads_nan(node: Node) -> str | None:
    return "turns a whole patch into NaN for one infinite pixel" if node.inputs[0].dtype.is_floating else None


TFLITE = {
    **dict.fromkeys(["Conv3D", "Conv2DBackpropInput", "Conv3DBackpropInputV2"], _grouped),
    **dict.fromkeys([f"NonMaxSuppressionV{version}" for version in (3, 4, 5)], _suppression_in_tflite),
}

XLA = {
    "AdjustHue": "turns a pixel grey if all its channels are negative",
    "ExtractImagePatches": _spreads_nan,
    "MaxPool": _explicitly_padded,
    "MaxPoolGrad": _explicitly_padded,
    "NonMaxSuppressionV3": "takes boxes with equal scores in another order, and fails on fewer boxes than its limit",
    "NonMaxSuppressionV4": "takes boxes with equal scores in another order, and pads with indices that are not zero",
}
