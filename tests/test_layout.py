"""The architecture, as the imports show it, also those within functions."""

import ast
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
