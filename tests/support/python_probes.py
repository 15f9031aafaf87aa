"""Callback bodies that stand on a rule of Python or NumPy, as text.

A probe is `name | flags`, then its body. `x` and `y` are float32 vectors, `m` a float32 matrix of two columns, `u` a
uint8 vector, `k` an int32 one and `big` an int64 one. Their lengths are dynamic unless the flag is `static`.
It must agree with Python on every sample, and give NaN where Python raises. With `note=WORDS` it may differ, and must
say those words. With `refused` it must be declined. Any other note fails it, but for the one on what raises.
"""

NUMBERS = """
uint8 or int
    v = u[0] if u[0] > 50 else 1000
    return v + 1, v * 2, -v, v > 300, abs(v), isinstance(v, int)
uint8 or small int
    v = u[0] if u[0] > 50 else 7
    return v - 9, np.square(v), (u + v).sum(), float(v) + 250, np.maximum(v, 3) * 40
uint8 through a loop
    total = 200
    for v in u:
        if v > 50:
            total = total + v
    return total + 100
uint8 or the start of a loop
    best = -1
    for v in u:
        if v > 100:
            best = v
    return best, best * 2
min and max keep the winner's type
    return max(u[0], 100) * 3, min(u[0], 1000) + 200, max(-5, u[0]) + 200, min(u[0], 60, k[0]) * 5
a pick from a list
    return [1000, u[0], 2.5][int(u[0]) % 3] * 2
a long list of several types
    total = 0
    for v in [300, u[0], 400, u[0], 500, u[0], 600, u[0]]:
        total += int(v + v)
    return total
sum adds in the items' dtype
    return sum(u), sum(v for v in u if v > 5), sum(u > 5), sum(u.tolist())
item and tolist give Python's numbers
    return u[0].item() + 200, u.tolist()[0] * 3, (u[:1].item() - 300) // 7
float16 or float
    v = np.float16(u[0]) if u[0] > 50 else 100000.0
    return v * 2
a sentinel beyond float32
    best = 1e300
    for v in x:
        if v > 1:
            best = min(best, v)
    return np.log(float(best)) if abs(best) != np.inf else 0
bools of both kinds
    flag = x[0] > 0 if u[0] > 50 else True
    return flag + flag, ~flag, flag is True, (x[0] > 0) is True, int(u[0] > 50) is True
bool arithmetic
    a, b = bool(x[0] > 0), bool(u[0] > 50)
    return a + b, a - b, a & b, a << b, abs(a), -a, a / 2, a ** b
int or float
    v = 3 if x[0] > 0 else 2.5
    return isinstance(v, int), v // 2, type(v) is float
a zero of Python's raises
    total = 0
    for v in x:
        if v > 1:
            total += v
    try:
        return 1 / (total * 2)
    except ZeroDivisionError:
        return -1
a zero that is tested first
    total = 0
    for v in x:
        if v > 1:
            total += v
    return 1 / total if total > 0 else -1
a window from clamped ends
    i = max(0, min(k[0], 1))
    return np.arange(10.0)[i : i + 3].sum()
a hash | note=64 bits
    h = 0
    for v in k:
        h = h * 31 + int(v)
    return h % 1000
a hash that is masked
    h = 2166136261
    for v in u:
        h ^= int(v)
        h *= 2654435761
        h &= 0xFFFFFFFF
    return h % 1000
a hash that is masked at the end
    h = 7
    for v in k:
        h = h * 1000003 + int(v)
    return h % 2**16, h & 255
a hash that stays small
    h = 0
    for v in k:
        h = (h * 31 + int(v)) % 1000003
    return h
a product as a float
    a, b = int(k[0]) + 10**9, int(u[0]) + 10**9
    return (a * b - b) / math.sqrt(a * a * b * b + 1), float(a**3), a * b * a > 10**27, 2 ** (int(u[0]) % 90) / 3
doubling by addition | note=64 bits
    a, b = 0, 1
    for _ in range(int(u[0])):
        a, b = b, a + b
    return a % 10
a factorial
    f = 1
    for i in range(1, int(u[0]) % 40 + 1):
        f *= i
    return math.log(f)
sums of large ints
    return float(int(big[0]) + int(big[0]) + int(big[-1])), sum(big.tolist()) / 2
counters need no note
    n = 0
    for v in x:
        n += 1 if v > 0 else 2
    return n * 3 + len(x) * len(y), int(len(x) * 0.8) // 2
a range beyond 32 bits
    total, start = 0, int(big[0]) // 4
    for i in range(start, start + 3):
        total += i % 1000
    for i in range(2**40, 2**40 + 9):
        total += i % 7 * int(u[0])
    return total
a slice beyond 32 bits
    return np.arange(6.0)[: big[0]].sum()
division by zero
    return 1 / float(x[0]), 7 // int(u[0]), 7.5 % float(x[0])
int of NaN
    return int(x[0]), round(float(x[-1])), math.floor(x[0]), math.ceil(x[0])
errors of int and of math
    try:
        return int(x[0]) + math.exp(float(u[0]) * 5) / 1e300
    except OverflowError:
        return -1
    except ValueError:
        return -2
powers
    n = int(k[0]) % 5 - 2
    try:
        return (int(u[0]) % 3) ** n, float(u[0]) ** -1
    except ZeroDivisionError:
        return -1, -1
a float power overflows
    try:
        return float(u[0]) ** 200 > 5
    except ArithmeticError:
        return -1
a large exponent
    return np.uint8(2) ** u[0], (u ** 67).sum(), np.int64(0) ** u[0]
floor division and remainders
    a = int(k[0])
    return a // -7, a % -7, *divmod(a, 4), *divmod(float(u[0]), -2.5), -float(u[0]) // math.inf
shifts
    return k[0] >> u[0], u[0] << u[0], int(k[0]) >> int(u[0]), (1 << int(u[0]) % 62) % 1000
round
    return round(1.115 + int(u[0]) * 0, 2), round(float(u[0]) / 8, 2), round(int(k[0]), -1), round(int(u[0]) / 2)
a Python int that a dtype can't hold
    try:
        return (u + int(k[0])).sum()
    except OverflowError:
        return np.clip(u, -int(u[0]), int(k[0]) ** 2 % 999).sum()
"""

TRUTH = """
NaN is true
    return 1 if x[0] else 0, not x[-1], bool(float(x[0]))
an array of dynamic size
    try:
        return 1 if x > 0 else 2
    except ValueError:
        return 3
a selection
    try:
        return 1 if x[x > 1] else 2
    except ValueError:
        return 3
objects
    return 1 if Bag([v for v in x if v > 1]) else 0, 1 if Flag(x[0] > 0) else 0, 1 if EMPTY else 0, 5 in Bag([5])
and and or give an operand
    return (u[0] or 1000) + 100, (x[0] > 0 and u[0]) * 2, len([v for v in x if v > 1] or [1, 2, 3, 4, 5, 6, 7])
is
    z = x if u[0] > 50 else y
    return z is x, z is not y, x is x, x.copy() is x
a generator is true
    return 1 if (v for v in x if v > 1e9) else 0
"""

EXCEPTIONS = """
errstate
    try:
        with np.errstate(all="raise"):
            return x[0] / x.sum()
    except FloatingPointError:
        return -7
errstate by kind
    found = 0
    for kind in ("divide", "invalid", "over"):
        try:
            with np.errstate(**{kind: "raise"}):
                np.log(x), np.exp(u.astype(np.float32))
        except FloatingPointError:
            found += len(kind) ** 3
    return found
errstate on integers
    try:
        with np.errstate(all="raise"):
            return u[0] * u[0] + (k // u[0]).sum()
    except ArithmeticError:
        return -7
errstate that nothing catches
    with np.errstate(divide="raise"):
        with np.errstate(divide="ignore"):
            a = np.isinf(1 / y).sum()
        return a + np.isinf(1 / x).sum()
warnings as errors
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            return np.sqrt(x[0]) + x[x > 1].mean()
        except RuntimeWarning:
            return -7
a warning of its own
    with warnings.catch_warnings():
        warnings.filterwarnings("error", category=UserWarning)
        try:
            if u[0] > 50:
                warnings.warn("large")
            return np.isnan(np.sqrt(x[0]))
        except Warning:
            return -7
a library's warning | note=would raise
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            return np.corrcoef(x, y)[0, 1]
        except RuntimeWarning:
            return -7
recorded warnings | refused
    with warnings.catch_warnings(record=True) as seen:
        np.log(x)
    return 1 if seen else 0
a handler sees the class
    try:
        try:
            if x[0] > 0:
                raise KeyError("a")
            return 1 // int(u[0])
        except Exception as error:
            if isinstance(error, LookupError):
                return 5
            raise
    except ZeroDivisionError:
        return 6
else and finally
    log = 0
    try:
        log += 10 // int(u[0])
    except ZeroDivisionError:
        log += 100
    else:
        log += 1000
    finally:
        log += 10000
    return log
finally drops an exception
    try:
        1 / int(u[0])
    finally:
        return 3
an exception from a function
    def error():
        return KeyError("a")
    try:
        if u[0] > 50:
            raise error()
        return 1
    except KeyError:
        return 2
a name on one branch
    if u[0] > 50:
        z = 1
    try:
        return z
    except NameError:
        return 2
a name from a loop that may not run
    for v in x[x > 1]:
        last = v
    return last
unpacking
    try:
        a, b, c = x
        return a + b + c
    except ValueError:
        return -1
reductions of nothing
    try:
        return x[1:].max(), x[1:].argmin()
    except ValueError:
        return -1, -1
item
    try:
        return x.item()
    except ValueError:
        return -1
"""

CONTAINERS = """
defaultdict | static
    d = collections.defaultdict(float)
    for v in x:
        d["all"] += 1
        if v > 0:
            d["pos"] += v
        else:
            d["neg"] += v
    return sum(d.values()) / len(d), "neg" in d, d.get("pos", -1), list(d.values())[1], len(d.keys())
defaultdict in a graph loop
    d = collections.defaultdict(int)
    for v in x:
        if v > 0:
            d["pos"] += 1
        elif v < 0:
            d["neg"] += 2
    total = 0
    for key, value in d.items():
        total = total * 10 % 1000 + value + len(key) * (key == "pos")
    return total, len(d), 1 if d else 0
a dict's keys on one branch
    d = {"a": 1}
    if u[0] > 50:
        d["bb"] = 2
    d["ccc"] = 3
    d.setdefault("bb", 4)
    if x[0] > 0:
        del d["a"]
    second = [v * 1.0 for v in d.values()][1]
    return second, len(d), d.pop("a", 9), len(max(d, key=d.get)), sum(len(n) for n in sorted(d))
a missing key
    d = {}
    if u[0] > 50:
        d["a"] = 2
    try:
        return d["a"]
    except KeyError:
        return len(d)
lists in a defaultdict | static
    d = collections.defaultdict(list)
    for v in u:
        if v > 50:
            d["high"].append(int(v))
        else:
            d["low"].append(int(v))
    return sum(sum(vs) / len(vs) for _, vs in sorted(d.items())), len(d)
Counter
    c = collections.Counter()
    if u[0] > 50:
        c["a"] += 2
    c.update(["a", "b"])
    other = c.copy()
    return c["a"], other["z"], len(c), c == other, c != {"a": 1, "b": 1}
sets are equal in any order
    a = set()
    a.add(int(u[0]) % 2)
    a.add(1)
    a.add(0)
    return a == {0, 1}, set(u.tolist()) == set(u[::-1].tolist()), len({(v % 2, v % 3) for v in u.tolist()})
the order of a set | note=order
    return list(set(u.tolist()))[0]
lists and tuples differ
    return [u[0], 1] == (u[0], 1), (u[0], 1) == (u[0], 1), tuple(u) == list(u), isinstance(tuple(u), tuple)
aliases of a list
    a = [1]
    b, rows = a, [[0]] * 2
    b += [u[0]]
    rows[0].append(2)
    return len(a), len(rows[1])
a loop sees its own writes
    values = [1, 2, 3, 4, 5, 6, int(u[0])]
    for i, v in enumerate(values):
        if i < 6:
            values[i + 1] += v
    return values[-1]
a loop that grows its list
    queue, total = [3], 0
    for n in queue:
        total += n * int(u[0])
        if n:
            queue.append(n - 1)
    return total
a loop that shrinks its list | refused
    values = [int(u[0]), 60, 70, 1]
    for v in values:
        if v > 50:
            values.remove(v)
    return sum(values)
arrays in a list are changed in place
    parts = [m[0] * 1, m[0] * 2, m[0] * 3, m[0] * 4, m[0] * 5, m[0] * 6, m[0] * 7]
    for part in parts:
        part += 1
    return parts[-1].sum()
a list of one array | static
    state, seen = np.zeros(2), []
    for i in range(8):
        state += u[0]
        seen.append(state)
    return np.sum(seen)
a list of one array, in a graph loop | note=in place
    state, seen = np.zeros(2), []
    for v in u:
        state += v
        seen.append(state)
    return np.sum(seen)
iterators are used once
    g, z, f = (int(v) for v in u), zip(u, k), map(float, u)
    for _ in z:
        pass
    return sum(g), sum(g), len(list(z)), max(f), max(f, default=-1)
next
    g = (v * 2 for v in [int(u[0]), 2, 3])
    return next(g), next(g), sum(g), next(g, -1), next((v for v in x if v > 1), -1)
the rest of an iterator | refused
    g = (v for v in u)
    any(g)
    return sum(g)
a generator sees the loop's writes
    done, total = np.zeros(6, bool), 0
    for i in (j for j in range(5) if not done[j]):
        done[i + 1] = u[0] > 50
        total += i
    return total
a generator binds late | note=miss what changes
    scale = 1
    g = (v * scale for v in x)
    scale = 3
    return sum(g)
closures bind late
    functions = [lambda: i * u[0] for i in range(2)]
    return functions[0]()
sorting is stable
    pairs = [(int(v) % 2, i) for i, v in enumerate(u)]
    return sorted(pairs, key=lambda p: p[0], reverse=bool(u[0] > 50))[0][1]
copies
    a = [x.copy()]
    box = Bag([a, a, (a,)])
    shallow, deep = copy.copy(box), copy.deepcopy(box)
    shallow.items = []
    deep.items[0][0][0] = 9
    return len(box), box.items[0][0][0], deep.items[1][0][0], deep.items[2][0][0][0]
"""

ARRAYS = """
uint64 | note=uint64
    return (big.astype(np.uint64) // 3).sum() > 5
fancy assignment of nothing
    z = x.copy()
    z[np.arange(len(z) - 1)] = z[1:]
    return z[0], z[-1]
parts of a split are views
    z = m.copy()
    left, right = np.split(z, 2, axis=1)
    left += 1
    z *= 2
    return z.sum(), right.sum()
a diagonal follows its matrix
    z = np.outer(u, u).astype(float)
    d, b = z.diagonal(), np.broadcast_to(z[0], (2, len(u)))
    z += 1
    return d.sum(), b.sum()
real, flat and T
    z = m.copy()
    z.real[0, 0] = 5
    z.T.flat[1] = 6
    z[0, :].ravel()[1] = 7
    z[0].T.ravel()[0] += 1
    return z[0, 0], z[0, 1], z[-1, 0], z[:2].sum()
these copy | static
    z = m.copy()
    z.T.ravel()[0] = 5
    z.ravel("F")[1] = 6
    z[[0]][0] = 7
    z.astype(np.float32)[0] = 8
    z.astype(np.float32, copy=False)[-1] += 1
    return z.sum()
an array without axes
    a = np.array(0, np.uint8)
    b, s = a, u[0]
    t = s
    a += u[0]
    s += 1
    a[...] = a + 1
    return b, t, isinstance(a, np.ndarray)
squeeze of a batch | note=squeeze
    return np.squeeze(m).mean(axis=0).sum()
squeeze that only a result's shape shows
    return np.squeeze(u[:, None]).sum()
a selection of one is broadcast
    first = x[np.arange(len(x)) == 0]
    return (first + y).sum(), (first * u[u > 5]).sum()
arrays of other lengths are not equal
    return np.array_equal(u[:1], u[:1].repeat(3)), np.array_equal(u, u), np.array_equal(u, u[1:])
NaN in order statistics
    return np.sort(x)[0], np.isnan(np.sort(x)[-1]), x.argmax(), x.argmin(), len(np.unique(x)), np.median(x), max(x)
unsigned sums | note=unsigned
    return u[:1].sum() + 1 - u.sum()
assigning nothing
    z = x.copy()
    z[1:] = y[:-1]
    z[y < 0] = y[:0]
    return np.nan_to_num(z[-1], posinf=0)
narrow integers wrap
    signed = u.astype(np.int8)
    return (u * u).sum(), (u - 60).max(), (-u).min(), signed.sum(), np.diff(u).sum(), abs(signed).min()
"""
