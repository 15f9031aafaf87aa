"""Graphs of TensorFlow ops: some that a target lacks or gets wrong, and some that it runs as they are.

A "float", an "int" and a "bool" have four columns, an "image" is 4 x 6 x 3, and a "square" is a 2 x 2 matrix, for each
element of the batch. `FLOAT` and `INT` are the program's dtypes.
"""

import textwrap

from hypothesis import strategies as st

from .grammar import Grammar, Scope, choices, mentions, production, tidy
from .program import Parameter, Program

_WORDS = {
    "real": "0.5 ; 2.0 ; 0.1 ; -1.5 ; 3.0 ; 0.1 ; 1.0 ; 0.025",
    "whole": "2 ; 1 ; 3 ; 7 ; 100",
    "axis": "1 ; 0 ; -1",
    "flag": "False ; True",
    "plus": "+ ; - ; *",
    "operator": "// ; % ; / ; *",
    "compare": "tf.greater ; tf.less ; tf.greater_equal ; tf.less_equal ; tf.equal ; tf.not_equal",
    "reduce": "tf.reduce_sum ; tf.reduce_max ; tf.reduce_min ; tf.reduce_prod ; tf.reduce_mean",
    "segments": "sum ; max ; min ; prod",
    "unary": """
        tf.abs ; tf.negative ; tf.square ; tf.sign ; tf.floor ; tf.math.ceil ; tf.round ; tf.math.rint ; tf.nn.relu
        tf.nn.relu6 ; tf.tanh ; tf.sigmoid ; tf.sin ; tf.cos ; tf.tan ; tf.exp ; tf.math.expm1 ; tf.cosh ; tf.sinh
        tf.asinh ; tf.atan ; tf.math.erf ; tf.math.erfc ; tf.nn.softplus ; tf.nn.softsign ; tf.nn.elu ; tf.nn.selu
        tf.nn.gelu ; tf.nn.silu ; tf.nn.leaky_relu ; tf.math.log_sigmoid ; tf.math.reciprocal_no_nan ; tf.nn.softmax
        tf.nn.log_softmax ; tf.math.bessel_i0e ; tf.math.bessel_i1e ; tf.math.special.dawsn ; tf.math.special.bessel_j0
    """,
    "of_positive": """
        tf.sqrt ; tf.math.log ; tf.math.log1p ; tf.math.rsqrt ; tf.math.reciprocal ; tf.math.lgamma ; tf.math.digamma
        tf.math.special.bessel_k0e ; tf.math.special.spence
    """,
    "of_fraction": "tf.asin ; tf.acos ; tf.atanh ; tf.math.erfinv",
    "binary": """
        tf.maximum ; tf.minimum ; tf.math.atan2 ; tf.math.divide_no_nan ; tf.math.multiply_no_nan
        tf.math.squared_difference ; tf.math.floordiv ; tf.math.floormod ; tf.math.atan2 ; tf.truediv
    """,
    "integer_binary": """
        tf.maximum ; tf.minimum ; tf.bitwise.bitwise_and ; tf.bitwise.bitwise_or ; tf.bitwise.bitwise_xor
    """,
    "division": "tf.math.floordiv ; tf.math.floormod ; tf.truncatediv ; tf.truncatemod",
    "other_int": "tf.int32 ; tf.int64 ; tf.uint8 ; tf.int16 ; tf.int8",
    "method": "'nearest' ; 'bilinear' ; 'bicubic' ; 'area' ; 'lanczos3'",
    "size": "[8, 12] ; [2, 3] ; [5, 7]",
    "padding": "'SAME' ; 'VALID'",
}

_LEAVES = {
    "float": "x",
    "int": "k",
    "bool": "<compare>(<float>, <real>) ; <compare>(<float>, <float>) ; <compare>(<int>, <whole>)",
    "image": "image",
    "square": "tf.reshape(<float> % 2, [-1, 2, 2]) + 3 * tf.eye(2, dtype=FLOAT)",
    "index": "tf.cast(<int>, tf.int32) % 4 ; tf.argsort(<float>, stable=True)",
}

_BRANCHES = {
    "float": """
        <unary>(<float>) ; <unary>(<float>) ; <unary>(<float>) ; <unary>(<float>)
        <of_positive>(tf.abs(<float>) + 0.25) ; <of_positive>(tf.abs(<float>))
        <of_fraction>(tf.clip_by_value(<float>, -0.875, 0.875)) ; tf.acosh(tf.abs(<float>) + 1) ; <float> <plus> <float>
        <float> <plus> <real> ; <float> // <real> ; <float> % <real> ; <float> / <real> ; <binary>(<float>, <float>)
        <binary>(<float>, <float>) ; <binary>(<float>, <float>) ; <binary>(<float>, <float>[:, :1])
        <binary>(<float>, <real>) ; tf.pow(tf.abs(<float>), <real>) ; tf.math.xlogy(<float>, tf.abs(<float>) + 1)
        tf.math.igamma(tf.abs(<float>) + 0.5, tf.abs(<float>)) ; tf.where(<bool>, <float>, <float>)
        tf.cast(<int>, FLOAT) ; tf.cast(<bool>, FLOAT) ; tf.cast(<unary>(tf.cast(<float>, tf.float64)), FLOAT)
        tf.clip_by_value(<float>, -1, 2) ; <float> - <reduce>(<float>, <axis>, keepdims=True)
        <float> - tf.reduce_logsumexp(<float>, 1, keepdims=True)
        <float> * tf.math.reduce_std(<float>, <axis>, keepdims=True) ; tf.math.l2_normalize(<float>, <axis>)
        <float> + tf.math.reduce_euclidean_norm(<float>, <axis>, keepdims=True)
        tf.math.cumulative_logsumexp(<float>, 1) ; tf.cumsum(<float>, <axis>, exclusive=<flag>, reverse=<flag>)
        tf.math.cumprod(<float>, 1, exclusive=<flag>) ; tf.sort(<float>, <axis>) ; tf.roll(<float>, <whole>, <axis>)
        tf.reverse(<float>, [<axis>]) ; <float>[::-1] ; tf.gather(<float>, <index>, batch_dims=1)
        tf.gather(tf.constant([1, -2, 0.5, 4], FLOAT), <index>) ; tf.pad(<float>, [[0, 0], [2, 0]], 'REFLECT')[:, :4]
        tf.tile(tf.math.top_k(<float>, 2).values, [1, 2]) ; tf.concat([<float>[:, 2:], <float>[:, :2]], 1)
        tf.linalg.band_part(<float>, 1, 0) ; tf.reduce_sum(tf.one_hot(<index>, 4, dtype=FLOAT), 1)
        tf.einsum('bi,bj->bj', <float>, <float>) ; tf.matmul(<float>, tf.matmul(<float>, <float>, transpose_a=True))
        tf.reshape(<square>, [-1, 4])
        tf.transpose(tf.tensor_scatter_nd_add(tf.transpose(<float>), [[1], [1]], tf.transpose(<float>)[:2]))
        <float> + tf.linalg.det(<square>)[:, None] ; tf.abs(tf.signal.fft(tf.cast(<float>, COMPLEX)))
        tf.signal.dct(<float>) ; tf.cond(tf.reduce_sum(<float>) > 0, lambda: <float>, lambda: <float>)
        tf.while_loop(lambda i, t: i < 3, lambda i, t: (i + 1, <unary>(t) * 0.5), (0, <float>))[1]
        tf.cast(tf.reduce_max(<image>, [2, 3]), FLOAT) ; tf.reshape(<image>[:, :2, :2, 0], [-1, 4]) * tf.ones([], FLOAT)
    """,
    "int": """
        <int> <plus> <int> ; <int> <plus> <whole> ; <integer_binary>(<int>, <int>) ; <division>(<int>, <whole>)
        <division>(<int>, tf.maximum(<int>, 1)) ; tf.abs(<int>) ; tf.sign(<int>) ; tf.square(<int>)
        tf.bitwise.invert(<int>) ; tf.bitwise.right_shift(<int>, 2) ; tf.bitwise.left_shift(<int>, 3)
        tf.where(<bool>, <int>, <int>) ; tf.cast(<float>, INT) ; tf.cast(<bool>, INT)
        tf.cast(tf.cast(<int>, <other_int>), INT) ; tf.cast(<index>, INT) ; tf.cumsum(<int>, <axis>)
        tf.sort(<int>, <axis>) ; tf.roll(<int>, 1, <axis>) ; tf.clip_by_value(<int>, 1, 100)
        <int> - <reduce>(<int>, 1, keepdims=True) ; <int> + tf.cast(tf.argmax(<float>, 1), INT)[:, None]
        tf.cast(tf.searchsorted(tf.sort(<float>), <float>), INT) ; tf.gather(<int>, <index>, batch_dims=1)
    """,
    "bool": """
        <compare>(<float>, <float>) ; <compare>(<int>, <int>) ; tf.logical_not(<bool>) ; tf.logical_and(<bool>, <bool>)
        tf.math.logical_xor(<bool>, <bool>) ; tf.math.is_finite(<float>) ; tf.math.is_inf(<float>)
        tf.cast(<int>, tf.bool)
    """,
    "square": """
        tf.linalg.inv(<square>) ; tf.linalg.solve(<square>, <square>) ; tf.linalg.matrix_transpose(<square>)
        tf.linalg.cholesky(tf.matmul(<$square>, <$square>, transpose_b=True))
        tf.linalg.diag(tf.linalg.diag_part(<square>)) ; tf.linalg.triangular_solve(<square>, <square>)
    """,
    "image": """
        <unary>(<image>) ; <image> <plus> <image> ; tf.image.flip_left_right(<image>)
        tf.image.adjust_contrast(<image>, 1.5) ; tf.image.adjust_saturation(tf.abs(<image>), 1.3)
        tf.image.adjust_hue(tf.abs(<image>), 0.1) ; tf.image.rgb_to_hsv(tf.abs(<image>))
        tf.image.per_image_standardization(<image>)
        tf.image.resize(tf.image.resize(<image>, <size>, <method>), [4, 6], 'nearest')
        tf.nn.max_pool2d(<image>, 2, 1, 'SAME') ; tf.nn.avg_pool2d(<image>, 3, 1, 'SAME')
        tf.nn.conv2d(<image>, tf.reshape(tf.range(36.0) % 5 - 2, [2, 2, 3, 3]), 1, 'SAME')
        tf.nn.dilation2d(<image>, tf.zeros([2, 2, 3]), [1, 1, 1, 1], 'SAME', 'NHWC', [1, 1, 1, 1])
        tf.nn.local_response_normalization(<image>, 1)
    """,
    # Where two open dimensions meet, or a constant isn't exact.
    "pair": """
        <binary>(x, y) ; <binary>(<float>, y) ; <binary>(y, <float>) ; <binary>(tf.cast(k, FLOAT), <float>)
        <float> <operator> <real> ; <binary>(<float>, <real>) ; tf.where(<compare>(x, <real>), y, <float>)
    """,
    # Results of other shapes, which nothing else can use.
    "last": """
        <reduce>(<float>, <axis>) ; <reduce>(<int>, 1) ; tf.argmin(<float>, 1) ; tf.argmax(<int>, 1)
        tf.reduce_any(<bool>, <axis>) ; tf.math.top_k(<float>, 2).indices ; tf.math.count_nonzero(<float>, <axis>)
        tf.linalg.slogdet(<square>)[1] ; tf.math.bincount(tf.reshape(<index>, [-1]), minlength=4, maxlength=4)
        tf.reduce_sum(tf.boolean_mask(<float>, <bool>)) ; tf.math.unsorted_segment_<segments>(<float>, <index>[:, 0], 4)
        tf.histogram_fixed_width(<float>, [-2, 2], 4) ; tf.size(tf.unique(tf.reshape(<index>, [-1])).y)
        tf.image.resize(<image>, <size>, <method>)
        tf.image.extract_patches(<image>, [1, 2, 2, 1], [1, 2, 2, 1], [1, 1, 1, 1], <padding>)
        tf.nn.space_to_depth(<image>, 2) ; tf.nn.sparse_softmax_cross_entropy_with_logits(<index>[:, 0], <float>)
        tf.sequence_mask(<index>[:, 0], 4) ; tf.linalg.cross(<float>[:, :3], <float>[:, 1:])
        tf.repeat(<float>, 2, <axis>) ; tf.linalg.eigvalsh(<square>)
    """,
    "draws": """
        tf.random.uniform(tf.shape(x), dtype=FLOAT) ; tf.random.normal(tf.shape(x), dtype=FLOAT)
        tf.random.poisson([], tf.abs(x) + 1, dtype=FLOAT) ; tf.random.gamma([], tf.abs(x) + 1, dtype=FLOAT)
        tf.random.truncated_normal(tf.shape(x), dtype=FLOAT) ; tf.nn.dropout(x + 5, 0.5) ; tf.random.shuffle(x)
        tf.cast(tf.random.uniform(tf.shape(x), 0, 9, tf.int32), FLOAT) ; tf.cast(tf.random.categorical(x, 4), FLOAT)
    """,
}

_OPS = Grammar(*({kind: choices(text) for kind, text in table.items()} for table in (_WORDS | _LEAVES, _BRANCHES)))
_STEP_KINDS = ("float",) * 8 + ("pair",) * 3 + ("int",) * 3 + ("bool", "image", "image", "square", "last", "last")


def programs(kind, rng):
    """`rng` chooses the setting, such as the target and the dtypes, and hypothesis the graph."""
    target = rng.choice(["tflite", "tflite", "tflite", "xla", "tpu"])
    floats = rng.choices(["float32", "float64", "float16"], [14, 2, 1])[0]
    ints = rng.choice(["int32", "int32", "int64", "int64", "uint8", "int16", "int8"])
    random = rng.random() < 0.08
    settings = {
        "kind": kind,
        "target": target,
        "input_seed": rng.randrange(10**6),
        "global_seed": rng.choice([None, rng.randrange(100)]),
        "batch": rng.choice([None] * 5 + [4]),
        "gradients": target != "tflite" and not random and rng.random() < 0.6,
        "random": random,
    }
    parameters = (
        Parameter("x", floats, (None, 4), broadcasts=True),
        Parameter("y", floats, (None, 4), broadcasts=True),
        Parameter("k", ints, (None, 4), broadcasts=True),
        Parameter("image", "float32", (None, 4, 6, 3)),
    )
    dtypes = {"FLOAT": floats, "INT": ints, "COMPLEX": "complex128" if floats == "float64" else "complex64"}

    def assemble(body):
        for placeholder, dtype in dtypes.items():
            body = body.replace(placeholder, f"tf.{dtype}")
        used = tuple(parameter for parameter in parameters if mentions(body, parameter.name))
        header = f"import numpy as np\nimport tensorflow as tf\ndef function({', '.join(p.name for p in used)}):\n"
        return Program(source=tidy(header + textwrap.indent(body, "    ")), parameters=used, **settings)

    return _bodies(random).map(assemble)


@st.composite
def _bodies(draw, random):
    """Each step is one or two ops. Those that no later step uses are the results."""
    scope = Scope((("float", "y"), ("float", "x"), ("int", "k"), ("image", "image")))
    kinds = ["draws"] * 2 * random + draw(
        st.lists(st.sampled_from(_STEP_KINDS), min_size=1, max_size=1 if random else 3)
    )
    steps = {}
    for kind in kinds:
        name = f"t{len(steps)}"
        steps[name] = draw(production(_OPS, kind, scope, branch=True))
        scope = scope.declaring(("float" if kind in ("draws", "pair") else kind, name))
    results = [name for name in steps if random or not any(mentions(step, name) for step in steps.values())]
    return "\n".join([*(f"{name} = {step}" for name, step in steps.items()), f"return [{', '.join(results)}]"])
