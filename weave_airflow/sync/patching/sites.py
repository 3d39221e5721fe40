"""Where lines can be added to a Python file: at the end of each block, and of the file."""

from __future__ import annotations

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import libcst as cst
import libcst.matchers as m

Block = cst.Module | cst.IndentedBlock

_LEAVES = m.SimpleStatementLine(body=[m.ZeroOrMore(), m.Return() | m.Raise() | m.Continue() | m.Break()])
_MAIN_GUARD = m.If(test=m.Comparison(left=m.Name("__name__"), comparisons=[m.ComparisonTarget(m.Equal())]))
_DEPENDENCY = m.SimpleStatementLine(body=[m.Expr(m.BinaryOperation(operator=m.RightShift() | m.LeftShift()))])
_DAG = m.Name("dag") | m.Attribute(attr=m.Name("dag"))
_DAG_DECORATOR = m.Decorator(_DAG | m.Call(_DAG))


@dataclass(frozen=True, slots=True)
class Site:
    block: Block
    # In a loop, or in a function that may be called for other DAGs, also from another file.
    shared: bool
    # The names that the block's own statements bind.
    own: frozenset[str]
    # The names that it binds once, and in no inner loop: they keep their meaning when the file's lists change.
    steady: frozenset[str]


def find_sites(module: cst.Module) -> list[Site]:
    return list(_sites(module, None, shared=False))


def with_lines(module: cst.Module, additions: Mapping[Block, Sequence[cst.BaseStatement]]) -> cst.Module:
    return module.visit(_Inserter(additions))


def _sites(node: cst.CSTNode, parent: cst.CSTNode | None, *, shared: bool) -> Iterator[Site]:
    if isinstance(node, cst.FunctionDef):
        shared = shared or not any(m.matches(decorator, _DAG_DECORATOR) for decorator in node.decorators)
    shared = shared or isinstance(node, cst.For | cst.While)
    if isinstance(node, Block):
        header = [name for item in parent.items for name in _bound(item)] if isinstance(parent, cst.With) else []
        lines = [line for line in node.body if isinstance(line, cst.SimpleStatementLine)]
        own = frozenset(header).union(*map(_bound, lines))
        times = Counter([*header, *_bound(node)])
        yield Site(node, shared, own, frozenset(name for name in times if times[name] == 1))
    for child in _statements_in(node):
        yield from _sites(child, node, shared=shared)


def _statements_in(node: cst.CSTNode) -> list[cst.CSTNode]:
    return [child for child in node.children if not isinstance(child, cst.BaseExpression)]


def _bound(node: cst.CSTNode) -> list[str]:
    """A name for each time that it is bound in this scope; a loop counts as twice."""
    match node:
        case cst.AssignTarget(target=cst.Name(value=name)) | cst.AnnAssign(target=cst.Name(value=name)):
            return [name]
        case cst.AsName(name=cst.Name(value=name)):
            return [name]
        case cst.AssignTarget(target=cst.Tuple(elements=elements) | cst.List(elements=elements)):
            return [element.value.value for element in elements if isinstance(element.value, cst.Name)]
        case cst.FunctionDef() | cst.ClassDef():
            return []
    names = [name for child in _statements_in(node) for name in _bound(child)]
    return names * 2 if isinstance(node, cst.For | cst.While) else names


class _Inserter(cst.CSTTransformer):
    def __init__(self, additions: Mapping[Block, Sequence[cst.BaseStatement]]) -> None:
        super().__init__()
        self._additions = additions

    def on_visit(self, node: cst.CSTNode) -> bool:
        return not isinstance(node, cst.SimpleStatementLine)

    def on_leave(self, original_node: Any, updated_node: Any) -> Any:
        if original_node not in self._additions:
            return updated_node
        body = list(updated_node.body)
        end = len(body) - 1 if body and m.matches(body[-1], _LEAVES | _MAIN_GUARD) else len(body)
        first, *rest = self._additions[original_node]
        if end and not (m.matches(body[end - 1], _DEPENDENCY) and m.matches(first, _DEPENDENCY)):
            after_function = isinstance(original_node, cst.Module) and isinstance(body[end - 1], cst.FunctionDef)
            first = first.with_changes(leading_lines=[cst.EmptyLine(indent=False)] * (2 if after_function else 1))
        return updated_node.with_changes(body=[*body[:end], first, *rest, *body[end:]])
