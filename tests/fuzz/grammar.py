"""Expands templates into Python source, with hypothesis making each choice.

In a template, `<kind>` is any production of that kind, `<$kind>` is a variable that is in scope, and `<+kind>` is a new
variable, in scope from the next line to the template's end. Within a template, both keep naming the same variable.
`<block>` is one or more statements.
"""

import ast
import re
import textwrap
from dataclasses import dataclass, field, replace

from hypothesis import strategies as st

_HOLE = re.compile(r"<([$+]?)([a-z_]+)>")


@dataclass(frozen=True)
class Grammar:
    #: Productions that end the recursion. A kind that has only these is a word, such as an operator.
    leaves: dict[str, list[str]]
    #: Those of a kind whose name ends in "statement" are statements, and the others are expressions.
    branches: dict[str, list[str]]

    def extended(self, other):
        return Grammar(_joined(self.leaves, other.leaves), _joined(self.branches, other.branches))


@dataclass(frozen=True)
class Scope:
    #: Pairs of a kind and a name, the innermost last.
    variables: tuple[tuple[str, str], ...] = ()
    #: How many more levels of statements and of expressions may open.
    nesting: int = 2
    depth: int = 2

    def names(self, kind):
        return [name for its_kind, name in reversed(self.variables) if its_kind == kind]

    def declaring(self, *variables):
        return replace(self, variables=self.variables + variables)


@dataclass
class _Bindings:
    named: dict[str, str] = field(default_factory=dict)
    declared: list[tuple[str, str]] = field(default_factory=list)


def choices(text):
    """Productions, separated by a semicolon between spaces, or by a new line."""
    return [choice.strip() for choice in re.split(r" ; |\n", text) if choice.strip()]


def paragraphs(text):
    """Productions of several lines, separated by empty lines."""
    return textwrap.dedent(text).strip().split("\n\n")


def tidy(source):
    """Without the parentheses that nothing needs."""
    return ast.unparse(ast.parse(source)) + "\n"


def mentions(source, name):
    return re.search(rf"(?<![\w.'\"]){name}\b", source) is not None


@st.composite
def production(draw, grammar, kind, scope, branch=False):
    """With `branch`, it is no leaf."""
    leaves = _usable(grammar.leaves.get(kind, []), scope)
    branches = _usable(grammar.branches.get(kind, []), scope)
    is_statement = kind.endswith("statement")
    room = scope.nesting if is_statement else scope.depth
    if branches and (branch or not leaves or (room > 0 and draw(st.integers(0, 3)) > (1 if room == 1 else 0))):
        if is_statement:
            return _expand(draw, grammar, _pick(draw, branches), replace(scope, nesting=room - 1))
        return f"({_expand(draw, grammar, _pick(draw, branches), replace(scope, depth=room - 1))})"
    if is_statement:
        return _expand(draw, grammar, _pick(draw, leaves), scope)
    names = scope.names(kind)
    if names and (not leaves or draw(st.integers(0, 2)) < 2):
        return _innermost_mostly(draw, names)
    text = _expand(draw, grammar, _pick(draw, leaves), replace(scope, depth=0))
    return f"({text})" if _needs_parentheses(text) else text


@st.composite
def block(draw, grammar, scope, longest=2):
    statement = production(grammar, "statement", scope)
    return "\n".join(draw(statement) for _ in range(draw(st.integers(1, longest))))


def _expand(draw, grammar, template, scope):
    bound = _Bindings()

    def fill(hole):
        sign, kind = hole.groups()
        if sign and kind not in bound.named:
            if sign == "+":
                bound.named[kind] = f"{kind}{len(scope.variables) + len(bound.declared)}"
                bound.declared.append((kind, bound.named[kind]))
            else:
                bound.named[kind] = _innermost_mostly(draw, scope.names(kind))
        if sign:
            return bound.named[kind]
        return draw(block(grammar, scope) if kind == "block" else production(grammar, kind, scope))

    lines = []
    for line in template.splitlines():
        text = line.lstrip()
        lines.append(textwrap.indent(_HOLE.sub(fill, text), line[: len(line) - len(text)]))
        scope = scope.declaring(*bound.declared)
        bound.declared.clear()
    return "\n".join(lines)


def _needs_parentheses(text):
    try:
        node = ast.parse(text, mode="eval").body
    except SyntaxError:
        return False  # An operator, a keyword or a keyword argument.
    return isinstance(node, ast.BinOp | ast.BoolOp | ast.Compare | ast.IfExp | ast.UnaryOp)


def _usable(templates, scope):
    """Those whose variables exist. One that uses a variable from an enclosing statement is listed more often."""
    found = []
    for template in templates:
        needed = {kind for sign, kind in _HOLE.findall(template) if sign == "$" and f"<+{kind}>" not in template}
        if all(scope.names(kind) for kind in needed):
            found += [template] * (8 if needed & {kind for kind, name in scope.variables if name[-1].isdigit()} else 1)
    return found


def _pick(draw, options):
    return options[draw(st.integers(0, len(options) - 1))]


def _innermost_mostly(draw, names):
    return _pick(draw, names[:1] + names)


def _joined(first, second):
    return {kind: first.get(kind, []) + second.get(kind, []) for kind in first | second}
