"""Makes a failing program smaller.

Each try costs a call of `fix`. Hypothesis's shrinker needs hundreds of them for a program of ten lines, so this works
on the syntax tree instead, and tries the largest cuts first. Most bad cuts break the original, which is quick to see.
"""

import ast
import copy
import dataclasses
import re

from .program import INVALID

# These keep a callback from writing to its caller's tensors.
_KEPT = re.compile(r"(\w+) = \1\.(copy|numpy)\(\)")


def shrink(program, verdict, judge, budget):
    """The smallest program found that fails in the same way, and its verdict. `budget` counts the valid tries."""
    useless = set()
    while budget > 0:
        cut = next((cut for cut in _cuts(program.source) if cut.label not in useless), None)
        if cut is None:
            break
        smaller = dataclasses.replace(program, source=cut.applied())
        new = judge(smaller, verdict.trial)
        budget -= new.outcome != INVALID
        if (new.outcome, new.reason) == (verdict.outcome, verdict.reason):
            program, verdict = smaller, new
        else:
            useless.add(cut.label)
    return program, verdict


@dataclasses.dataclass
class _Cut:
    """Puts `parts` in the place of `node`."""

    tree: ast.AST
    node: ast.AST
    parts: list[ast.AST]

    def __post_init__(self):
        self.label = (ast.unparse(self.node), *map(ast.unparse, self.parts))
        self.saving = len(self.label[0]) - sum(map(len, self.label[1:]))
        if not self.parts and isinstance(self.node, ast.Name):
            self.saving = 1000  # A result of a graph, which frees all the steps behind it.

    def applied(self):
        tree, node, parts = copy.deepcopy((self.tree, self.node, self.parts))
        for parent in list(ast.walk(tree)):
            for name, child in ast.iter_fields(parent):
                if child is node:
                    setattr(parent, name, parts[0])
                elif isinstance(child, list) and node in child:
                    position = child.index(node)
                    child[position : position + 1] = parts or [ast.Pass()] * (name == "body" and len(child) == 1)
        return ast.unparse(tree) + "\n"


def _cuts(source):
    tree = ast.parse(source)
    functions = {node.name: node for node in tree.body if isinstance(node, ast.FunctionDef)}
    *statements, returned = functions.get("body", functions["function"]).body
    # A callback's results are declared where it is called, so only a graph's can go.
    results = [] if "body" in functions else returned.value.elts
    cuts = [_Cut(tree, result, []) for result in results if len(results) > 1]
    for statement in statements:
        if not _KEPT.fullmatch(ast.unparse(statement)):
            cuts += [_Cut(tree, node, parts) for node in ast.walk(statement) for parts in _replacements(node)]
    return sorted((cut for cut in cuts if cut.saving > 4 or not cut.parts), key=lambda cut: -cut.saving)


def _replacements(node):
    if isinstance(node, ast.Pass):
        return []
    if isinstance(node, ast.stmt):
        blocks = [] if isinstance(node, ast.FunctionDef) else [getattr(node, name, []) for name in ("body", "orelse")]
        return [[], *(block for block in blocks if block)]
    if isinstance(node, ast.Call):
        operands = [*node.args, *([node.func.value] if isinstance(node.func, ast.Attribute) else [])]
    elif isinstance(node, ast.BinOp | ast.BoolOp | ast.IfExp | ast.UnaryOp):
        operands = [child for child in ast.iter_child_nodes(node) if isinstance(child, ast.expr)]
    else:
        return []
    return [[operand] for operand in operands]
