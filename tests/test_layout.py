"""The architecture, as the imports show it, also those within functions."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
FILES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(
        ".__init__"
    ): path
    for package in ("rewrites", "shape_infer")
    for path in (ROOT / package).rglob("*.py")
}


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            for alias in node.names:
                name = f"{node.module}.{alias.name}"
                yield name if name in FILES else node.module


IMPORTS = {name: set(imports(path)) & FILES.keys() for name, path in FILES.items()}


def test_no_imports_go_in_a_circle():
    assert len(list(TopologicalSorter(IMPORTS).static_order())) == len(FILES)


def test_inference_does_not_import_the_rewrites():
    used = {each for name in IMPORTS if "shape_infer" in name for each in IMPORTS[name]}
    assert used and not [name for name in used if name.startswith("rewrites")]


def test_only_one_module_knows_private_names_and_versions():
    trees = {name: ast.parse(path.read_text()) for name, path in FILES.items()}
    del trees["shape_infer.upstream"]
    ours, used = {"_replace", "_asdict", "_fields", "_getframe"}, set()
    for module, tree in trees.items():
        for node in ast.walk(tree):
            match node:
                case ast.FunctionDef(name) | ast.Attribute(ast.Name("self"), name):
                    ours.add(name)
                case ast.Attribute(_, name, ast.Store()):
                    ours.add(name)
                case ast.Attribute(_, name) | ast.alias(name):
                    used.add((module, name))
                case ast.Compare() if "__version__" in ast.unparse(node):
                    used.add((module, "_version_test"))
    private = {(module, name) for module, name in used if re.match("_[a-z]", name)}
    assert private and not {pair for pair in private if pair[1] not in ours}
