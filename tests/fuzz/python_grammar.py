"""The Python and NumPy that callbacks are written in.

The arguments are `x`, a float matrix of four columns, `v`, a float vector, and `k`, an integer vector, all as long as
the batch. The results are built up in `total`, `count`, `out` and `row`. A "row" has four floats, a "vector" and "ints"
have one value for each element of the batch, and the length of "some" depends on the data.
"""

from .grammar import Grammar, choices, paragraphs

_WORDS = {
    "whole": "1 ; 0 ; 2 ; 3 ; -1 ; 7 ; 31 ; 100 ; 255 ; 1000 ; -5 ; 65537",
    "divisor": "2 ; 3 ; 7 ; -3 ; 10 ; 251",
    "real": "0.5 ; 0.0 ; 1.0 ; -1.5 ; 2.0 ; 0.1 ; 0.25 ; 3.0",
    "column": "0 ; 1 ; 3 ; -1 ; -2",
    "end": "0 ; -1",
    "plus": "+ ; - ; *",
    "bitwise": "& ; | ; ^",
    "compare": "> ; < ; >= ; <= ; == ; !=",
    "extreme": "max ; min",
    "reduce": "sum ; mean ; max ; min ; sum ; mean ; std",
    "statistic": "np.sum ; np.mean ; np.max ; np.median ; np.ptp ; np.var ; np.linalg.norm ; np.nanmean ; np.nanmax",
    "ufunc": """
        np.abs ; np.negative ; np.square ; np.sign ; np.floor ; np.ceil ; np.round ; np.trunc ; np.tanh ; np.sin
        np.arctan ; np.sqrt ; np.log1p ; np.exp ; np.nan_to_num ; np.cbrt
    """,
    "binary": "np.maximum ; np.minimum ; np.add ; np.multiply ; np.hypot ; np.arctan2 ; np.fmax ; np.subtract",
    "int_type": "np.int32 ; np.uint8 ; np.int64 ; np.int8 ; np.int16",
    "float_type": "np.float32 ; np.float64",
    "name": "'a' ; 'b' ; 'c'",
    "error": "ZeroDivisionError ; ValueError ; IndexError ; KeyError ; OverflowError ; ArithmeticError ; Exception",
    "trap": "all='raise' ; divide='raise' ; invalid='raise' ; divide='raise', invalid='raise' ; over='raise'",
}

_LEAVES = {
    "float": """
        <real> ; <$vector>.sum() ; <$vector>[<end>] ; <$matrix>[0, <column>] ; <$matrix>.mean() ; <$row>[<column>]
    """,
    "int": "<whole> ; <$ints>[<end>] ; int(<$ints>[<end>]) ; len(<$vector>) ; <$ints>.sum() ; <whole>",
    "bool": "<float> <compare> <real> ; <int> <compare> <whole> ; <float> > 0 ; <int> % 2 == 0",
    "vector": "v ; x[:, <column>]",
    "ints": "k",
    "matrix": "x",
    "row": "x[<end>] ; x.sum(axis=0)",
    "mask": "<vector> <compare> <real> ; <ints> <compare> <whole> ; <vector> > 0",
    "some": "<vector>[<mask>]",
    # These surely depend on the data.
    "datum": "k[<end>] ; <ints>.<extreme>() ; <ints>[<end>] ; int(k[<end>]) ; <mask>.sum()",
    "test": "<vector>[<end>] <compare> <real> ; <datum> <compare> <whole> ; <$float> > 0 ; <mask>.any() ; <bool>",
    "key": "<name> ; <name> ; int(<int>) % 3 ; 'a' if <bool> else 'b'",
}

_BRANCHES = {
    "float": """
        <float> <plus> <float> ; <float> <plus> <int> ; <float> / <float> ; <float> / <divisor> ; <int> / <int>
        <float> // <real> ; <float> % <divisor> ; <float> ** 2 ; -<float> ; abs(<float>) ; float(<float>) ; float(<int>)
        <float> if <bool> else <float> ; <float> if <bool> else <int> ; <float> or <float> ; <extreme>(<float>, <float>)
        <float_type>(<float>) ; <ufunc>(<float>) ; math.sqrt(<float>) ; math.log(<float>) ; round(<float>, 1)
        math.copysign(<float>, <float>) ; math.fmod(<float>, <divisor>) ; np.clip(<float>, -1, 2) ; <bool> * <float>
        <vector>.<reduce>() ; <matrix>.<reduce>() ; <row>.<reduce>() ; <some>.<reduce>() ; <statistic>(<vector>)
        <statistic>(<some>) ; <ints>.mean() ; <mask>.mean() ; np.dot(<vector>, <vector>) ; <vector>[<end>].item()
        <vector>[<int> % len(v)] ; <row>[<int> % 4] ; <row>[<int>] ; np.percentile(<vector>, 25)
        np.sort(<vector>)[<end>] ; np.squeeze(<matrix>).<reduce>(axis=0).<reduce>() ; np.squeeze(<matrix>)[<end>].sum()
        <matrix>[:2].sum() ; sum(<vector>) ; <extreme>(<row>) ; sorted(<row>)[1]
        sum(e for e in <vector> if e > <float>) ; <extreme>(<vector>, key=abs)
        np.average(<vector>, weights=np.abs(<vector>)) ; np.diff(<vector>).sum() ; sum(<$list>) ; np.mean(<$list>)
        <$list>[<end>] ; <extreme>(<$list>, default=<real>) ; sum(<$dict>.values()) ; <$dict>.get(<key>, <real>)
        <$dict>[<key>] ; sum(<$sums>.values()) ; <$sums>[<key>]
    """,
    "int": """
        <int> <plus> <int> ; <int> * <whole> + <int> ; <int> // <divisor> ; <int> % <divisor> ; <int> // <int>
        <int> <bitwise> <int> ; <int> >> 1 ; <int> << 5 ; <int> ** 2 ; int(<int>) ** 3 ; -<int> ; abs(<int>) ; ~<int>
        int(<int>) ; int(<int>) * int(<int>) ; <int_type>(<int>) ; <int> if <bool> else <whole>
        <int> if <bool> else <int> ; <extreme>(<int>, <int>) ; <extreme>(<int>, <whole>) ; <int> or <whole>
        <int> and <int> ; <bool> + <int> ; int(<float>) ; round(<float>) ; math.floor(<float>) ; math.ceil(<float>)
        int(<bool>) ; divmod(<int>, <divisor>)[<end>] ; <ints>.<extreme>() ; <ints>.sum() ; <ints>[<end>]
        <ints>.prod() ; sum(<ints>) ; sum(<ints>.tolist()) ; <mask>.sum() ; np.count_nonzero(<matrix>)
        np.arg<extreme>(<vector>) ; <matrix>.arg<extreme>() ; len(<some>) ; len(np.unique(<ints>))
        len(set(<ints>.tolist())) ; np.searchsorted(np.sort(<vector>), <float>) ; np.squeeze(<matrix>).ndim
        len(<matrix>.squeeze()) ; <matrix>.size ; <matrix>[1:].shape[0] ; len(<$list>) ; len(<$dict>) ; len(<$sums>)
        len(<$set>) ; sum(<$set>) ; len(<$counter>) ; <$counter>[<key>] ; <extreme>(<$counter>.values())
    """,
    "bool": """
        <float> <compare> <float> ; <int> <compare> <int> ; <int> <compare> <float> ; not <bool> ; <bool> and <bool>
        <bool> or <bool> ; <real> < <float> <= <float> ; <mask>.any() ; <mask>.all() ; bool(<int>) ; bool(<float>)
        any(e > <float> for e in <row>) ; np.isnan(<float>) ; math.isfinite(<float>) ; <int> in (0, 1, 255) ; len(v) > 1
        <some>.size > 0 ; isinstance(<int>, int) ; isinstance(<float>, float) ; np.array_equal(<vector>, <vector>)
        bool(<$list>) ; <key> in <$dict> ; <key> in <$sums> ; bool(<$dict>) ; int(<int>) % 4 in <$set>
        <key> in <$counter>
    """,
    "vector": """
        <vector> <plus> <vector> ; <vector> <plus> <float> ; <vector> <plus> <ints> ; <vector> / <float>
        <ints> / <divisor> ; <vector> // <real> ; <vector> % <divisor> ; <ufunc>(<vector>)
        <binary>(<vector>, <vector>) ; <vector> * <mask> ; np.where(<mask>, <vector>, <float>)
        np.clip(<vector>, <real>, 2) ; np.cumsum(<vector>) ; np.sort(<vector>) ; <vector>[::-1]
        np.roll(<vector>, <whole>) ; <matrix>.<reduce>(axis=1) ; <matrix> @ <row> ; <matrix>[:, <column>]
        <vector>.astype(<float_type>) ; <ints>.astype(<float_type>) ; <vector>[np.argsort(<ints>, kind='stable')]
        np.full_like(<vector>, <float>) ; np.array([e * <float> for e in <vector>]) ; np.maximum.accumulate(<vector>)
        <vector> if <bool> else <vector> ; np.interp(<vector>, [0, 1, 2], [1, 3, 2]) ; <row>[<ints> % 4]
        <matrix>[np.arange(len(x)), <ints> % 4] ; <matrix>[:, :1].squeeze() * np.ones(len(x))
        np.linspace(0, 1, len(v))
    """,
    "ints": """
        <ints> <plus> <ints> ; <ints> <plus> <int> ; <ints> // <divisor> ; <ints> % <divisor> ; <ints> // <ints>
        <ints> <bitwise> <ints> ; <ints> >> 2 ; np.abs(<ints>) ; -<ints> ; <ints> ** 2 ; <ints>.astype(<int_type>)
        <vector>.astype(np.int32) ; <mask>.astype(<int_type>) ; np.where(<mask>, <ints>, <int>) ; np.cumsum(<ints>)
        np.sort(<ints>) ; np.argsort(<vector>, kind='stable') ; <matrix>.arg<extreme>(axis=1) ; np.arange(len(k))
        np.clip(<ints>, 0, 3) ; np.maximum(<ints>, <int>) ; np.digitize(<vector>, [0, 0.5, 2])
        (<matrix> > <float>).sum(axis=1)
    """,
    "matrix": """
        <matrix> <plus> <matrix> ; <matrix> <plus> <row> ; <matrix> <plus> <vector>[:, None] ; <matrix> <plus> <float>
        <ufunc>(<matrix>) ; <binary>(<matrix>, <row>) ; np.where(<matrix> > <float>, <matrix>, <real>)
        <matrix>[:, ::-1] ; np.sort(<matrix>, axis=<end>) ; np.cumsum(<matrix>, axis=<end>) ; np.outer(<vector>, <row>)
        np.eye(4)[<ints> % 4] ; <matrix> - <matrix>.<reduce>(axis=<end>, keepdims=True)
        <matrix>.reshape(-1, 2, 2).transpose(0, 2, 1).reshape(-1, 4)
        np.pad(<matrix>, ((0, 0), (1, 0)), mode='edge')[:, :4]
        np.concatenate([<matrix>[:, 2:], <matrix>[:, :2]], axis=1)
    """,
    "row": """
        <row> <plus> <row> ; <row> <plus> <float> ; <row> / <float> ; <ufunc>(<row>) ; <matrix>.<reduce>(axis=0)
        <matrix>[<end>] ; <vector> @ <matrix> ; <matrix>[<mask>].sum(axis=0) ; <matrix>[np.argmax(<vector>)]
        np.median(<matrix>, axis=0) ; np.array([<float>, <float>, <int>, 1.0]) ; np.sort(<row>)
        np.squeeze(<matrix>).<reduce>(axis=0) + np.zeros(4) ; np.bincount(<ints> % 4, weights=<vector>, minlength=4)
        np.histogram(<vector>, bins=4, range=(-2, 2))[0] * 1.0 ; np.convolve(<row>, [1.0, 2.0], mode='same')
    """,
    "mask": """
        <vector> <compare> <vector> ; <vector> <compare> <float> ; <ints> <compare> <int> ; ~<mask>
        <mask> <bitwise> <mask> ; (<matrix> > <float>).any(axis=1) ; np.isin(<ints>, [0, 1, 7]) ; np.isfinite(<vector>)
        <ints>.astype(bool)
    """,
    "some": """
        <vector>[<mask>] ; np.unique(<vector>) ; <vector>[np.nonzero(<mask>)[0]] ; <some> <plus> <float>
        <ufunc>(<some>) ; <matrix>[<mask>, <column>] ; <vector>[1:] ; <vector>[::2] ; np.sort(<vector>)[-2:]
    """,
}

_SIMPLE_STATEMENTS = choices("""
    total = <float> ; total += <float> ; total = total * <real> + <float> ; total = <extreme>(total, <float>)
    total += <float> ; count = <int> ; count += <int> ; count = count * <whole> + <int> ; count += 1 ; count = <int>
    count <bitwise>= <int> ; count = count * <whole> + int(<$int>) ; total, count = total + count, <int>
    out = <vector> ; out += <vector> ; out[<mask>] = <float> ; out[<end>] = <float> ; out[1:] = <vector>[:-1]
    row = <row> ; row[<column>] += <float> ; row[<int> % 4] = <float> ; np.add.at(row, <ints> % 4, <vector>)
    row *= <real> ; <$view>[<end>] = <float> ; <$view> *= 2 ; <$view>[...] = <float> ; <$view>.sort()
    total += <$view>.sum() ; <$list>.append(<float>) ; <$list>.append(<$float>) ; <$list> += [<float>, <real>]
    <$dict>[<key>] = <float> ; <$dict>[<name>] = <$dict>.get(<name>, 0) + <float> ; <$dict>.setdefault(<key>, <float>)
    <$sums>[<key>] += <float> ; <$sums>[<name>] += <$float> ; <$counter>[<key>] += 1 ; <$counter>[<name>] += <int>
    <$set>.add(int(<int>) % 4) ; <$set>.add(<whole>) ; <$set>.discard(<whole>)
""") + paragraphs("""
    if <test>:
        <$list>.append(<float>)

    if <test>:
        <$dict>[<name>] = <float>

    if <test>:
        <$sums>[<name>] += <float>

    if <test>:
        <$counter>[<name>] += 1

    if <bool>:
        RETURN

    if <test>:
        count = <datum>

    if <test>:
        total = <float>

    count = <datum> if <test> else <int>
""")

_COMPOUND_STATEMENTS = paragraphs("""
    if <test>:
        <block>

    if <bool>:
        <block>
    else:
        <block>

    if <bool>:
        <statement>
    elif <bool>:
        <statement>
        RETURN

    if <bool>:
        raise ValueError('bad input')

    for <+float> in <vector>:
        <block>

    for <+float> in <row>:
        <block>

    for <+int> in <ints>:
        <block>

    for <+int> in <ints>.tolist():
        count = count * <whole> + <int>

    for <+int>, <+float> in <pairs>:
        if <bool>:
            <jump>
        <block>

    for <+int> in range(<passes>):
        <block>

    for <+float> in <vector>:
        if <bool>:
            break
        <statement>
    else:
        <statement>

    <+steps> = 0
    while <$steps> < 5 and <bool>:
        <$steps> += 1
        <block>

    try:
        <block>
    except <error>:
        <statement>

    try:
        with np.errstate(<trap>):
            total = <risky>
    except FloatingPointError:
        <statement>

    try:
        total = <risky>
    except <error>:
        <statement>
    else:
        <statement>

    with np.errstate(all='ignore'):
        total += <risky>

    <+view> = <alias>
    <block>
    total += <$view>.sum()

    <+list> = []
    <filling_statement>
    total += <summary_of_list>

    <+dict> = <new_dict>
    <filling_statement>
    total += <summary_of_dict>

    <+sums> = collections.defaultdict(float)
    <filling_statement>
    total += <summary_of_sums>

    <+counter> = <new_counter>
    <filling_statement>
    count += <summary_of_counter>

    <+set> = <new_set>
    <filling_statement>
    count += <summary_of_set>

    def <+helper>(<+float>, scale=<real>):
        if <bool>:
            return scale
        return <float>
    total += <$helper>(v.sum()) + <$helper>(total, scale=2)
""")

_FILLING_STATEMENTS = paragraphs("""
    <block>

    for <+float> in <row>:
        <block>

    for <+int>, <+float> in <pairs>:
        <block>

    if <test>:
        <block>
    else:
        <statement>
""")

_PARTS = {
    "jump": "continue ; break",
    "passes": "2 ; len(v) ; 1, len(k) ; int(<int>) % 4 ; 12",
    "pairs": "zip(<ints>, <vector>) ; enumerate(<vector>) ; enumerate(<row>)",
    "risky": """
        <float> / <$vector>.sum() ; float(<float>) / float(<float>) ; (<vector> / <vector>).sum() ; np.log(<float>)
        np.sqrt(<vector>).sum() ; <int> / len(<some>) ; <some>.max() ; <vector>[2] ; math.sqrt(<float>) ; <float>
    """,
    "alias": """
        out ; out[::-1] ; out[1:] ; row[:2] ; row.reshape(2, 2).T[0] ; out.ravel() ; out.copy() ; row[[0, 2]] ; x[:, 0]
    """,
    "new_dict": "{} ; {'a': <float>} ; dict(b=<real>, a=<float>)",
    "new_counter": "collections.Counter() ; collections.Counter((<ints> % 3).tolist())",
    "new_set": "set() ; {1, 2} ; set((<ints> % 4).tolist())",
    "summary_of_list": """
        sum(<$list>) ; len(<$list>) ; (np.mean(<$list>) if <$list> else <real>)
        (<$list>[<end>] if <$list> else <real>) ; np.sum(np.array(<$list>) * 2) ; max(<$list>, default=<real>)
    """,
    "summary_of_dict": """
        sum(<$dict>.values()) ; len(<$dict>) ; <$dict>.get(<name>, <real>) ; (<name> in <$dict>)
        sum(i * e for i, e in enumerate(<$dict>.values()))
    """,
    "summary_of_sums": """
        sum(<$sums>.values()) ; len(<$sums>) ; sum(<$sums>.values()) / max(len(<$sums>), 1)
        <$sums>[<name>] + len(<$sums>) ; min(<$sums>.values(), default=<real>)
    """,
    "summary_of_counter": """
        len(<$counter>) ; sum(<$counter>.values()) ; <$counter>[<key>] ; max(<$counter>.values(), default=0)
    """,
    "summary_of_set": "len(<$set>) ; sum(<$set>) ; (<whole> in <$set>) ; len(<$set> & {0, 1})",
}


def _split(table):
    return {kind: choices(text) for kind, text in table.items()}


PYTHON = Grammar(
    leaves={**_split(_WORDS | _LEAVES | _PARTS), "statement": _SIMPLE_STATEMENTS},
    branches={**_split(_BRANCHES), "statement": _COMPOUND_STATEMENTS, "filling_statement": _FILLING_STATEMENTS},
)

_DRAWS = {
    "draw": """
        np.random.uniform() ; np.random.normal() ; np.random.rand() ; random.random() ; random.gauss(0, 2)
        rng.random() ; np.random.randint(10) ; random.randint(1, 6) ; random.uniform(-1, 1) ; rng.normal(1, 2)
        np.random.beta(2, 2) ; np.random.exponential() ; np.random.choice(<row>) ; np.random.poisson(3)
        rng.integers(5)
    """,
    "draws": """
        np.random.uniform(size=len(v)) ; np.random.normal(size=v.shape) ; np.random.randn(len(v)) ; rng.random(v.shape)
        np.random.permutation(len(v)) ; np.random.binomial(1, 0.5, len(v)) ; np.random.randint(0, 9, size=len(v))
    """,
}

DRAWS = Grammar(
    leaves={
        **_split(_DRAWS),
        "float": ["<draw>"] * 2,
        "bool": ["np.random.rand() < 0.5", "random.random() < 0.3"],
        "vector": ["v + <draws>"],
        "special_statement": choices("""
            total += <draw> ; out = out + <draws> ; total += <draw> - <draw> ; out = out * <draws> + <draws>
            row = row + np.random.normal(size=4) ; np.random.shuffle(row)
            total += sum(<draw> for _ in range(<passes>))
        """),
    },
    branches={},
)

#: Python state: a definition, expressions that read it, statements that change it, and the names that it goes by.
STATE = [
    ("SCALE = 2.0", "SCALE", "SCALE = 3.5 ; SCALE = 0.0 ; SCALE = -1", "SCALE"),
    (
        "LIMIT = 2",
        "LIMIT ; (v > LIMIT).sum() ; sum(range(LIMIT)) ; x[:, :LIMIT].sum()",
        "LIMIT = 3 ; LIMIT = 0.5 * 2",
        "LIMIT",
    ),
    ("ENABLED = True", "(<float> if ENABLED else 5.0) ; ENABLED * 2", "ENABLED = False", "ENABLED"),
    ("MODE = 'sum'", "(v.sum() if MODE == 'sum' else v.size)", "MODE = 'size'", "MODE"),
    (
        "TABLE = np.float32([1, 2, 3, 4])",
        "TABLE[<int> % 4] ; (TABLE * <row>).sum() ; TABLE.max()",
        "TABLE[:] = [4, 0, -1, 8] ; TABLE = TABLE * 2 ; TABLE += 1",
        "TABLE",
    ),
    (
        "WEIGHTS = np.float32([1, 2, 3, 4])",
        "(weights * <row>).sum() ; weights[<column>]",
        "WEIGHTS[:] = 7 ; WEIGHTS *= -1",
        "WEIGHTS ; weights",
    ),
    (
        "class Settings:\n    gain = 0.5\nsettings = Settings()",
        "settings.gain ; getattr(settings, 'gain', 1.0)",
        "settings.gain = 4.0 ; Settings.gain = 1.5 ; settings.gain += 1",
        "gain",
    ),
    (
        "OPTIONS = {'bias': 1.0}",
        "OPTIONS['bias'] ; OPTIONS.get('extra', 0.5) ; sum(OPTIONS.values())",
        "OPTIONS['bias'] = -2.0 ; OPTIONS.update(bias=3.0, extra=2.0)",
        "OPTIONS",
    ),
    ("STEPS = [1.0, 2.0]", "STEPS[-1] ; sum(STEPS) ; len(STEPS)", "STEPS.append(5.0) ; STEPS[-1] = 0.25", "STEPS"),
    (
        "def shape(value):\n    return value * 2",
        "shape(<float>)",
        "shape = np.negative ; shape = lambda value: value + 1",
        "shape",
    ),
    (
        "def counter():\n    level = 1.0\n"
        "    def read():\n        return level\n    def step():\n        nonlocal level\n"
        "        level += 1\n    return read, step\nread_level, step_level = counter()",
        "read_level()",
        "step_level()",
        "level",
    ),
]


def reading(expressions):
    """What a piece of state adds to the grammar."""
    statements = choices("""
        total += <state> ; out = out * <state> ; total = <state> <plus> <float> ; count += int(<state> > <float>)
        row = row + <state>
    """)
    return Grammar({"state": choices(expressions), "float": ["<state>"], "special_statement": statements}, {})
