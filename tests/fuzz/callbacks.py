"""Programs that call back into Python: functions, and datasets that map them."""

import textwrap

from hypothesis import strategies as st

from . import python_grammar
from .grammar import Scope, block, choices, mentions, production, tidy
from .program import Parameter, Program

_IMPORTS = "import collections\nimport math\nimport random\nimport numpy as np\nimport tensorflow as tf\n"
_INT_TYPES = ("int32", "int64", "uint8", "int32", "uint8", "int16")
_ARGUMENTS = (("matrix", "x"), ("vector", "v"), ("ints", "k"))
_RESULTS = (("float", "total"), ("int", "count"), ("vector", "out"), ("row", "row"))
# For each result: its dtype, its first values, and the expressions in which it is returned.
_RESULT_FORMS = {
    "total": ("float32", "0.0 ; 0 ; np.float32(1) ; v.sum()", "total ; total ; total * 2 + 1"),
    "count": ("int64", "0 ; 1 ; 1000 ; len(k)", "count ; count + 1 ; count % 251 ; count * 3 % 127"),
    "out": ("float32", "v.copy() ; np.zeros(len(v)) ; v * 2", "out"),
    "row": ("float32", "np.zeros(4) ; np.arange(4, dtype=np.float32) ; x.sum(axis=0)", "row"),
}
# `step` takes and gives an element's position too, so that each result can be traced to its input.
_MAPS = choices("""
    .map(step) ; .map(step) ; .map(step, num_parallel_calls=2) ; .map(step).prefetch(2) ; .repeat(2).map(step)
    .map(step).repeat(2) ; .flat_map(lambda *element: tf.data.Dataset.from_tensors(element).map(step))
    .interleave(lambda *element: tf.data.Dataset.from_tensors(element).map(step), cycle_length=2)
    .filter(lambda position, *_: tf.reshape(tf.numpy_function(keep, [position], tf.bool), [])).map(step)
    .skip(1).map(step).take(150)
""")


def programs(kind, rng):
    """`rng` chooses the setting, such as the target and the Python state, and hypothesis the body."""
    theme = rng.choices(["plain", "random", "state"], [3, 3, 2] if kind == "dataset" else [15, 2, 3])[0]
    grammar, definitions = python_grammar.PYTHON, ""
    settings = {
        "kind": kind,
        "target": "tpu" if kind == "dataset" else rng.choice(["xla", "xla", "tpu", "tflite", "tflite"]),
        "input_seed": rng.randrange(10**6),
        "global_seed": rng.choice([None, rng.randrange(100)]),
        "batch": rng.choice([None, None, None, 4]),
    }
    if theme == "random":
        grammar = grammar.extended(python_grammar.DRAWS)
        definitions = f"rng = np.random.default_rng({settings['global_seed']})"
        settings["random"] = True
    elif theme == "state":
        definitions, reads, changes, names = rng.choice(python_grammar.STATE)
        grammar = grammar.extended(python_grammar.reading(reads))
        settings.update(change=rng.choice(choices(changes)), changed_names=tuple(choices(names)))
    parameters = (Parameter("x", "float32", (None, 4)), Parameter("v", "float32", (None,)))
    parameters += (Parameter("k", rng.choice(_INT_TYPES), (None,)),)
    forms = {
        name: (dtype, *(rng.choice(choices(o)) for o in options)) for name, (dtype, *options) in _RESULT_FORMS.items()
    }
    wrapper = rng.choice(["numpy_function", "py_function"])
    sites = rng.choice([1, 2]) if theme == "random" else 1
    pipeline = _pipeline(rng.choice(_MAPS)) if kind == "dataset" else ""

    def assemble(body):
        callback, used, dtypes = _callback(body, parameters, forms, wrapper)
        names = ", ".join(parameter.name for parameter in used)
        call = f"tf.{wrapper}(body, [{names}], [{', '.join(f'tf.{dtype}' for dtype in dtypes)}])"
        function = f"def function({names}):\n    return {' + '.join([f'list({call})'] * sites)}"
        source = tidy("\n".join([_IMPORTS, definitions, callback, function, pipeline]))
        return Program(source=source, parameters=used, **settings)

    return _bodies(grammar, special=theme != "plain").map(assemble)


@st.composite
def _bodies(draw, grammar, special):
    scope = Scope(_RESULTS[2:] + _ARGUMENTS + _RESULTS[:2])
    statements = [draw(block(grammar, scope, longest=1 if special else 2))]
    if special:
        statements.insert(draw(st.integers(0, 1)), draw(production(grammar, "special_statement", scope)))
    return "\n".join(statements)


def _callback(body, parameters, forms, wrapper):
    """The function around `body`, with only the arguments and results that it uses."""
    results = [name for name in forms if mentions(body, name)] or ["total"]
    returned = "return [" + ", ".join(f"np.{forms[name][0]}({forms[name][2]})" for name in results) + "]"
    body = "\n".join([*(f"{name} = {forms[name][1]}" for name in results), body, "RETURN"]).replace("RETURN", returned)
    used = tuple(parameter for parameter in parameters if mentions(body, parameter.name)) or parameters[:1]
    # An argument may share its memory with the caller's tensor, so the body writes to copies.
    copy = "{0} = {0}.numpy()" if wrapper == "py_function" else "{0} = {0}.copy()"
    body = "\n".join([*(copy.format(parameter.name) for parameter in used), body])
    arguments = [parameter.name for parameter in used] + ["weights=WEIGHTS"] * mentions(body, "weights(?!=)")
    return f"def body({', '.join(arguments)}):\n{textwrap.indent(body, '    ')}", used, [forms[n][0] for n in results]


def _pipeline(steps):
    keep = "def keep(position):\n    return np.bool_(position % 5 != 3)\n" if "keep" in steps else ""
    step = "def step(position, *arguments):\n    return (position, *function(*arguments))\n"
    return f"{keep}{step}def pipeline(source):\n    return source{steps}"
