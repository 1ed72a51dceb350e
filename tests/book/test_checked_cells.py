"""nbval compares a marked cell's output with the stored one, so that output must not follow from a live measurement."""

import ast
import re
from pathlib import Path

import pytest

SCRIPTS = sorted((Path(__file__).parents[2] / "notebooks").glob("*.py"))
MARK = "# NBVAL_CHECK_OUTPUT"
LIVE = {"chapter.measure", "chapter.measure_together", "kb.bench", "kb.profile"}
SCOPES = (
    ast.FunctionDef,
    ast.ClassDef,
    ast.Lambda,
    ast.ListComp,
    ast.SetComp,
    ast.DictComp,
    ast.GeneratorExp,
)
MUTATORS = {"append", "extend", "insert", "add", "update", "setdefault"}


def bound(node):
    names = {x.id for x in ast.walk(node) if isinstance(x, ast.Name) and isinstance(x.ctx, ast.Store)}
    return names | {x.arg for x in ast.walk(node) if isinstance(x, ast.arg)}


def reads(node):
    """The global names that a piece of code reads, and any of LIVE."""
    if isinstance(node, ast.Name):
        return {node.id} if isinstance(node.ctx, ast.Load) else set()
    if isinstance(node, ast.Attribute) and (name := f"{getattr(node.value, 'id', '')}.{node.attr}") in LIVE:
        return {name}
    found = set().union(*map(reads, ast.iter_child_nodes(node)))
    if not isinstance(node, SCOPES):
        return found
    outside = [node.generators[0].iter] if hasattr(node, "generators") else []
    outside += node.args.defaults if hasattr(node, "args") else []
    return (found - bound(node)).union(*map(reads, outside))


class Flow:
    """Follows the measurements from name to name, through statements in the order in which they run."""

    def __init__(self):
        self.live, self.functions = set(LIVE), {}

    def uses(self, node):
        names = reads(node)
        while more := set().union(*(self.functions.get(name, ()) for name in names)) - names:
            names |= more  # a function reads its globals when it is called
        return names & self.live

    def assign(self, target, live, certain):
        if isinstance(target, ast.Name):
            if live:
                self.live.add(target.id)
            elif certain:
                self.live.discard(target.id)
        elif isinstance(target, ast.Tuple | ast.List):
            for part in target.elts:
                self.assign(part, live, certain)
        elif isinstance(target, ast.Starred | ast.Subscript | ast.Attribute):
            self.assign(target.value, live, certain and isinstance(target, ast.Starred))

    def run(self, node, steered=False, certain=True):
        """The live names that a statement uses. It is `steered` if one of them decides whether it runs."""
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            self.functions[node.name] = reads(node)
            self.live.discard(node.name)
            return set()
        inner = [x for x in ast.iter_child_nodes(node) if isinstance(x, ast.stmt | ast.ExceptHandler)]
        heads = [x for x in ast.iter_child_nodes(node) if x not in inner]
        used = set().union(*map(self.uses, heads))
        live = steered or bool(used)
        for target in getattr(node, "targets", [getattr(node, "target", None)]):
            self.assign(target, live, certain and not isinstance(node, ast.AugAssign))
        for part in (x for head in heads for x in ast.walk(head)):
            if isinstance(part, ast.NamedExpr):
                self.assign(part.target, live, certain=False)
            elif isinstance(part, ast.Attribute) and part.attr in MUTATORS and isinstance(node, ast.Expr):
                self.assign(part.value, live, certain=False)
        return used.union(*(self.run(x, live, certain and not isinstance(node, ast.If)) for x in inner))


def faults(script):
    """For each marked cell that uses live names, those names."""
    flow, found = Flow(), []
    cells = re.split(r"^# %%.*", script, flags=re.MULTILINE)
    while cells and MARK not in cells[-1]:
        cells.pop()
    for cell in cells:
        used = set().union(*map(flow.run, ast.parse(cell).body))
        if used and MARK in cell.splitlines():
            found.append(sorted(used))
    return found


@pytest.mark.parametrize("script", SCRIPTS, ids=lambda script: script.stem)
def test_no_checked_cell_uses_a_live_measurement(script):
    assert not faults(script.read_text("utf-8")), "use chapter.recording, or do not mark the cell"


@pytest.mark.parametrize(
    ("before", "checked", "names"),
    [
        ("", "print(run.b_copy)", ["run"]),
        ("", "print(chapter.measure('c'))", ["chapter.measure"]),
        ("", "print([run for run in others])", ["others"]),
        ("roofs = Roofs(run.b_copy)", "print(roofs)", ["roofs"]),
        ("rows = []\nfor x in others:\n    rows.append(1)", "print(rows)", ["rows"]),
        ("us = {}\nus['a'] = run.p50", "print(us)", ["us"]),
        ("def f():\n    return late\nlate = run", "print(f())", ["late"]),
        ("if not live:\n    run = 1", "print(run)", ["run"]),
        ("run = chapter.recording('a')", "print(run)", []),
        ("def f(run):\n    return run", "print(f(1), [run for run in (1, 2)])", []),
        ("", "for run in (1, 2):\n    print(run)", []),
    ],
)
def test_a_measurement_is_followed_from_cell_to_cell(before, checked, names):
    cells = ["run, *others = chapter.measure_together('a', 'b')", before, f"{MARK}\n{checked}"]
    assert faults("\n# %%\n".join(cells)) == ([names] if names else [])
