"""The manual's examples run, and print what the `output` block after them shows."""

import doctest
import re
from pathlib import Path

import pytest

import rewrites
import shape_infer
from docs import list_rules

DOCS = Path(__file__).parents[1] / "docs"
EXAMPLE = re.compile(
    r"(?<!<!-- not run -->\n)^```python\n(?P<code>.*?)^```\n"
    r"(\n```output\n(?P<output>.*?)^```)?",
    re.DOTALL | re.MULTILINE,
)
PAGES = [
    page
    for page in sorted(DOCS.glob("*.md"))
    if EXAMPLE.search(page.read_text("utf-8"))
]


@pytest.fixture
def clean_state():
    names = set(rewrites.database.rules)
    yield
    rewrites.disable()
    for name in set(rewrites.database.rules) - names:
        rewrites.database.remove(name)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_examples(page, capsys, clean_state):
    text, namespace = page.read_text("utf-8"), {"__name__": page.stem}
    for example in EXAMPLE.finditer(text):
        # The padding makes errors and messages point at the page's own lines.
        padding = "\n" * text.count("\n", 0, example.start("code"))
        exec(compile(padding + example["code"], str(page), "exec"), namespace)
        printed = capsys.readouterr().out
        if shown := example["output"]:
            fits = doctest.OutputChecker().check_output(
                shown, printed, doctest.ELLIPSIS
            )
            assert fits, f"{page.name} shows\n{shown}\nbut prints\n{printed}"


def test_the_list_of_rules_is_current():
    assert (DOCS / "rule-list.md").read_text("utf-8") == list_rules.page(), (
        "run make docs"
    )


@pytest.mark.parametrize("package", [rewrites, shape_infer], ids=lambda p: p.__name__)
def test_the_api_page_has_every_public_name(package):
    listed = set(re.findall(r"`(\w+)", (DOCS / "api.md").read_text("utf-8")))
    assert not set(package.__all__) - listed
