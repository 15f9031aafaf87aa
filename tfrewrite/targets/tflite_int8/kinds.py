"""TFLite's ops, by what they ask of the scales of their integer tensors."""


def _names(text: str) -> frozenset[str]:
    return frozenset(text.split())


#: Each output value is one of the input's, or a zero.
COPYING = _names("""
    BATCH_TO_SPACE_ND BROADCAST_TO DEPTH_TO_SPACE EMBEDDING_LOOKUP EXPAND_DIMS FILL GATHER GATHER_ND MAX_POOL_2D
    MIRROR_PAD PAD REDUCE_MAX REDUCE_MIN RESHAPE RESIZE_NEAREST_NEIGHBOR REVERSE_V2 SLICE SPACE_TO_BATCH_ND
    SPACE_TO_DEPTH SPLIT SPLIT_V SQUEEZE STRIDED_SLICE TILE TRANSPOSE UNPACK
""")
#: The output has the scale of the one input.
SAME_SCALE = COPYING | _names("ARG_MAX ARG_MIN AVERAGE_POOL_2D RESIZE_BILINEAR SHAPE TOPK_V2")
#: Several inputs must all have the scale of the output.
JOINING = _names("CONCATENATION MAXIMUM MINIMUM PACK PADV2 SELECT SELECT_V2")
COMPARING = _names("EQUAL GREATER GREATER_EQUAL LESS LESS_EQUAL NOT_EQUAL")
#: Where the input and the weights are among the operands, and the weights' axis of output channels. A bias comes last.
WEIGHTED = {
    "CONV_2D": (0, 1, 0),
    "DEPTHWISE_CONV_2D": (0, 1, 3),
    "FULLY_CONNECTED": (0, 1, 0),
    "TRANSPOSE_CONV": (2, 1, 0),
}
#: The kernel dictates the output's scale. This is the least value that it can hold.
BOUNDED = {"LOGISTIC": 0.0, "SOFTMAX": 0.0, "TANH": -1.0}
RESCALING = _names("ADD BATCH_MATMUL LEAKY_RELU MEAN MUL RELU RELU6 SUB SUM")
PRODUCTS = frozenset({*WEIGHTED, "BATCH_MATMUL"})
#: Not one of TFLite's: a function of one tensor, whose `options` are the model that computes it.
TABLE = "TABLE"
#: The ops that are left when a model is ready to be put in integers.
BASIC = frozenset({*SAME_SCALE, *JOINING, *COMPARING, *WEIGHTED, *BOUNDED, *RESCALING, TABLE}) | _names(
    "CAST DEQUANTIZE QUANTIZE"
)
ELEMENTWISE = COMPARING | _names("""
    ABS ADD ATAN2 CAST CEIL COS DIV ELU EXP FAKE_QUANT FLOOR FLOOR_DIV FLOOR_MOD GELU HARD_SWISH LEAKY_RELU LOG
    LOGICAL_AND LOGICAL_NOT LOGICAL_OR LOGISTIC MAXIMUM MINIMUM MUL NEG POW RELU RELU6 RELU_0_TO_1 RELU_N1_TO_1 ROUND
    RSQRT SELECT SELECT_V2 SIGN SIN SQRT SQUARE SQUARED_DIFFERENCE SUB TANH
""")
#: Only the converter's quantizer takes these.
OF_VARIABLES = _names("ASSIGN_VARIABLE CALL_ONCE READ_VARIABLE VAR_HANDLE")
