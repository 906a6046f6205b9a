"""The distribution works outside the checkout, and without PyMC."""

import shutil
import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).parents[1]
SOURCES = [
    "LICENSE",
    "README.md",
    "pyproject.toml",
    "setup.cfg",
    "rewrites",
    "shape_infer",
]

WITHOUT_PYMC = """
import sys

sys.modules.update(dict.fromkeys(["pymc", "nutpie", "jax", "hypothesis"]))
import pytensor, pytensor.tensor as pt
import rewrites, shape_infer

assert rewrites.__file__.startswith(sys.argv[1])
x, y = pt.vectors("x", "y")
shape_infer.check(x + y)
shape_infer.dprint(x + y)
print(rewrites.explain(x + y))
rewrites.enable()
f = pytensor.function([x, y], x * y / y)
for call in (lambda: f([1.0], [1.0, 2.0]), rewrites.sample):
    try:
        call()
    except (shape_infer.ShapeError, ModuleNotFoundError) as error:
        print(error, *getattr(error, "__notes__", ()))
"""


def run(*command, cwd):
    done = subprocess.run(command, cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_an_installed_wheel_without_pymc(tmp_path, monkeypatch):
    source, site = tmp_path / "source", tmp_path / "site"
    source.mkdir()
    for name in SOURCES:
        copy = shutil.copytree if (ROOT / name).is_dir() else shutil.copy
        copy(ROOT / name, source / name)
    offline = ["--no-deps", "--no-index", "--no-build-isolation"]
    run(
        sys.executable,
        "-m",
        "pip",
        "install",
        *offline,
        "--target",
        site,
        source,
        cwd=tmp_path,
    )

    for package in ("rewrites", "shape_infer"):
        assert (site / package / "py.typed").exists()
        for module in (ROOT / package).rglob("*.py"):
            assert (site / module.relative_to(ROOT)).exists()

    monkeypatch.setenv("PYTHONPATH", str(site))
    printed = run(sys.executable, "-c", WITHOUT_PYMC, site, cwd=tmp_path)
    assert "checked on entry: x.shape[0] == y.shape[0]" in printed
    assert "x has length 1, but axis 0 of y has length 2" in printed
    assert "rewrites.sample needs PyMC" in printed
