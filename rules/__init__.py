"""The rules that ship with tfrewrite. They load through the `tfrewrite.rules` entry point, like anyone else's."""

#: Where several rules fit one op or call, they are tried in this order: by the rule's name, or else by its module's,
#: and within a module from the top. A test fails for any rule that has a rival in another module and isn't covered.
PRECEDENCE = (
    # The GPU delegate can't run what the general rule for this op emits.
    "gpu_space_to_batch",
    # These remove the op whatever its dtype, so widening it first would only add casts.
    "tfrewrite_rules.ops.bitwise",
    "tfrewrite_rules.ops.blocks",
    "tfrewrite_rules.ops.comparisons",
    "tfrewrite_rules.ops.diagonals",
    # Dtypes come first, since every later rule and pass builds on real floats and on wide integers.
    "tfrewrite_rules.ops.complex_numbers",
    "tfrewrite_rules.ops.dtypes_float",
    "tfrewrite_rules.ops.dtypes_integer",
    # The GPU delegate's own forms come before the general ones, which it would reject in turn.
    "tfrewrite_rules.ops.gpu_elementwise",
    "tfrewrite_rules.ops.gpu_gathers",
    "tfrewrite_rules.ops.gpu_passes",
    "tfrewrite_rules.ops.gpu_reductions",
    "tfrewrite_rules.ops.gpu_sines",
    "tfrewrite_rules.ops.gpu_slices",
    "tfrewrite_rules.ops.indexing",
    "tfrewrite_rules.ops.scans",
    "tfrewrite_rules.ops.scatters",
    "tfrewrite_rules.ops.segments",
    # A list is given a fixed form before the loop around it is changed.
    "tfrewrite_rules.ops.lists",
    "tfrewrite_rules.ops.lists_growing",
    "tfrewrite_rules.ops.loops",
    "tfrewrite_rules.ops.ragged",
    # Dropping a generator's state needs to see the stateless ops as they were.
    "tfrewrite_rules.ops.seeds",
    "tfrewrite_rules.ops.stateless_draws",
    # An op must convert at all before it is worth steering it around a fault of the converter or of a kernel.
    "tfrewrite_rules.ops.open_channels",
    "tfrewrite_rules.ops.ranks",
    "tfrewrite_rules.ops.safe_arithmetic",
    "tfrewrite_rules.ops.simplifications",
    "tfrewrite_rules.ops.transposes",
    "tfrewrite_rules.ops.trigonometric",
    # These take only sizes that depend on the data, and leave the rest to the plain translation.
    "tfrewrite_rules.calls.numpy_composed",
    "tfrewrite_rules.calls.numpy_sorting",
)
