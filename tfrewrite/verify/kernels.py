"""Which of TensorFlow's kernels can be given a made-up input. Some end the process on one that they don't expect.

`CropAndResizeGradImage`, for one, reads memory at a NaN coordinate. So an op gets such input only if it is listed.
"""

from tfrewrite.engine.analysis.dependence import SHAPE_READERS


def _ops(names: str) -> frozenset[str]:
    return frozenset(names.split())


#: These take any integer, and their cost doesn't depend on it.
ARITHMETIC = SHAPE_READERS | _ops(
    """Abs Add AddN AddV2 All Any ArgMax ArgMin BitwiseAnd BitwiseOr BitwiseXor Cast Ceil ClipByValue ConcatV2 Cumsum
    EnsureShape Equal ExpandDims Floor FloorDiv FloorMod Greater GreaterEqual Identity Invert Less LessEqual LogicalAnd
    LogicalNot LogicalOr Max Maximum Mean Min Minimum Mul Neg NotEqual Pack RealDiv Round Select SelectV2 Sign Sqrt
    Square Squeeze StopGradient Sub Sum Unpack"""
)
#: So do these, in their first input.
REARRANGING = _ops("BroadcastTo GatherV2 Reshape ReverseV2 Slice StridedSlice Tile Transpose")
#: These take integers in any order, and refuse those that are out of range.
LOOKUPS = _ops("EagerPyFunc GatherV2 InTopKV2 OneHot PyFunc PyFuncStateless ResourceGather")
LOOKUPS |= _ops("SparseSoftmaxCrossEntropyWithLogits")

#: These make no address and no count of passes from a float.
TAKE_NAN = (ARITHMETIC | REARRANGING | LOOKUPS) | _ops(
    """Acos Acosh Angle Asin Asinh Assert AssignAddVariableOp AssignSubVariableOp AssignVariableOp Atan Atan2 Atanh
    AvgPool AvgPool3D BatchMatMulV2 BatchToSpaceND BiasAdd Bitcast CheckNumerics Complex ComplexAbs Conj Conv2D
    Conv2DBackpropInput Conv3D Cos Cosh Cross Cumprod CumulativeLogsumexp DepthToSpace DepthwiseConv2dNative DivNoNan
    Einsum Elu Erf Erfc EuclideanNorm Exp Expm1 Fill FusedBatchNormV3 GatherNd IdentityN Imag IsFinite IsInf IsNan
    L2Loss LeakyRelu Log Log1p LogSoftmax MatMul MatrixBandPart MaxPool MaxPool3D MirrorPad MulNoNan Pad PadV2 Pow Prod
    Range Real Reciprocal Relu Relu6 ResizeBilinear ResizeNearestNeighbor Rint Roll Rsqrt ScatterNd Selu Sigmoid Sin
    Sinh Softmax SoftmaxCrossEntropyWithLogits Softplus Softsign SpaceToBatchND SpaceToDepth Split SplitV
    SquaredDifference Tan Tanh TensorListFromTensor TensorListGetItem TensorListSetItem TensorListStack TensorScatterAdd
    TensorScatterUpdate TopKV2 UnsortedSegmentMax UnsortedSegmentMin UnsortedSegmentSum Where Xdivy Xlog1py Xlogy"""
)

#: These have been seen to return, or to raise, on an empty batch.
TAKE_EMPTY = TAKE_NAN | _ops("AdjustHue AdjustSaturation Const HSVToRGB NoOp PlaceholderWithDefault ReadVariableOp")
TAKE_EMPTY |= _ops("RGBToHSV TensorListReserve")
