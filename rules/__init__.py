"""The rules that ship with tfrewrite. They load through the `tfrewrite.rules` entry point, like anyone else's."""

#: Where several rules fit one op or call, they are tried in this order: by the rule's name, or else by its module's,
#: and within a module from the top. For "tflite", a later rule that is clearly cheaper wins. A test fails for any
#: rule that has a rival in another module and isn't covered.
PRECEDENCE = (
    # The GPU delegate can't run what the general rule for this op emits.
    "gpu_space_to_batch",
    # These remove the op whatever its dtype, so widening it first would only add casts.
    "tfrewrite_rules.ops.dtypes.bitwise",
    "tfrewrite_rules.ops.nn.blocks",
    "tfrewrite_rules.ops.math.comparisons",
    "tfrewrite_rules.ops.linalg.diagonals",
    # Small devices have no kernel for these at all, so no other form of the same op can help.
    "spectrum_via_matrices",
    "spectrum_via_small_matrices",
    "select_via_arithmetic",
    "any_via_max",
    "concat_in_groups",
    "tfrewrite_rules.ops.reductions.small_devices",
    # Dtypes come first, since every later rule and pass builds on real floats and on wide integers.
    "tfrewrite_rules.ops.dtypes.complex_numbers",
    "tfrewrite_rules.ops.dtypes.floats",
    "tfrewrite_rules.ops.dtypes.integers",
    # The GPU delegate's own forms come before the general ones, which it would reject in turn.
    "tfrewrite_rules.ops.gpu.elementwise",
    "tfrewrite_rules.ops.gpu.gathers",
    "tfrewrite_rules.ops.gpu.passes",
    "tfrewrite_rules.ops.gpu.reductions",
    "tfrewrite_rules.ops.gpu.sines",
    "tfrewrite_rules.ops.gpu.slices",
    "tfrewrite_rules.ops.nn.losses",
    "tfrewrite_rules.ops.indexing.gathers",
    "tfrewrite_rules.ops.indexing.padded",
    "tfrewrite_rules.ops.reductions.scans",
    "tfrewrite_rules.ops.indexing.variables",
    "tfrewrite_rules.ops.indexing.scatters",
    "tfrewrite_rules.ops.reductions.segments",
    # A list is given a fixed form before the loop around it is changed.
    "tfrewrite_rules.ops.control.ragged_lists",
    "tfrewrite_rules.ops.control.lists",
    "tfrewrite_rules.ops.control.growing_lists",
    "tfrewrite_rules.ops.control.loops",
    "tfrewrite_rules.ops.control.residuals",
    "tfrewrite_rules.ops.sparse.ragged",
    # Dropping a generator's state needs to see the stateless ops as they were.
    "tfrewrite_rules.ops.random.seeds",
    "tfrewrite_rules.ops.random.stateless",
    # An op must convert at all before it is worth steering it around a fault of the converter or of a kernel.
    "tfrewrite_rules.ops.nn.open_channels",
    "tfrewrite_rules.ops.indexing.ranks",
    "tfrewrite_rules.ops.math.safe_arithmetic",
    "tfrewrite_rules.ops.math.simplifications",
    "tfrewrite_rules.ops.math.transposes",
    "tfrewrite_rules.ops.math.trigonometric",
    "tfrewrite_rules.ops.math.microcontrollers",
    # These take only sizes that depend on the data, and leave the rest to the plain translation.
    "tfrewrite_rules.calls.numpy.composed",
    "tfrewrite_rules.calls.numpy.sorting",
)
