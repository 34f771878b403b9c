"""What import-linter and ruff cannot see of how the package's modules depend on one another."""

import ast
import pathlib

import optlab

ROOT = pathlib.Path(optlab.__file__).parent
MODULES = {
    str(path.relative_to(ROOT)): list(ast.walk(ast.parse(path.read_text("utf-8"))))
    for path in sorted(ROOT.rglob("*.py"))
}


def is_private(name):
    return name.startswith("_") and not name.startswith("__") and name != "_"


def defined(nodes):
    for node in nodes:
        if isinstance(node, ast.FunctionDef | ast.ClassDef):
            yield node.name
        elif isinstance(node, ast.Name | ast.Attribute) and isinstance(node.ctx, ast.Store):
            yield node.id if isinstance(node, ast.Name) else node.attr


def used(nodes):
    for node in nodes:
        if isinstance(node, ast.Attribute):
            yield node.attr
        elif isinstance(node, ast.ImportFrom) and node.module.startswith("optlab"):
            yield from (alias.name for alias in node.names)


def test_no_module_uses_the_private_names_of_another():
    own = {name: set(filter(is_private, defined(nodes))) for name, nodes in MODULES.items()}
    theirs = {"_fields", "_values", "_modules", "_library"}  # Python's, torch's and numba's
    ours = set().union(*own.values()) - theirs
    borrowed = {name: set(used(nodes)) & ours - own[name] for name, nodes in MODULES.items()}
    assert {name: found for name, found in borrowed.items() if found} == {}


def test_no_branch_reads_a_modules_name_or_an_errors_wording():
    def is_read(node):
        text = ast.unparse(node)
        return "__module__" in text or "str(error)" in text

    tests = (ast.Compare, ast.Call)
    found = [
        f"{name}:{node.lineno}"
        for name, nodes in MODULES.items()
        for node in nodes
        if isinstance(node, tests)
        and (isinstance(node, ast.Compare) or getattr(node.func, "attr", "").endswith("with"))
        and is_read(node)
    ]
    assert found == []


def test_no_handler_for_every_exception_drops_the_cause():
    def drops(node):
        if isinstance(node, ast.Call):
            return ast.unparse(node).endswith(("suppress(Exception)", "suppress(BaseException)"))
        if not isinstance(node, ast.ExceptHandler):
            return False
        is_broad = node.type is None or ast.unparse(node.type) in ("Exception", "BaseException")
        text = ast.unparse(node)
        return is_broad and not (node.name or "raise" in text or "exc_info" in text)

    found = [f"{name}:{x.lineno}" for name, nodes in MODULES.items() for x in nodes if drops(x)]
    assert found == []
