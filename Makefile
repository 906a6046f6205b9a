VENV ?= .venv
PYTHON ?= $(shell for p in python3.12 python3.13 python3.14 python3 python; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null && { echo $$p; break; }; done)

.PHONY: docs notebooks demo test lint bench

demo: $(VENV)/.with-pymc
	$(VENV)/bin/python -m benchmarks.demo

test: $(VENV)/.with-dev
	$(VENV)/bin/python -m pytest -q -n 2

lint: $(VENV)/.with-dev
	$(VENV)/bin/ruff check .
	$(VENV)/bin/ruff format --check .
	$(VENV)/bin/mypy

# For example: make bench BENCH="compile radon irt"
BENCH ?= speed
bench: $(VENV)/.with-dev
	$(VENV)/bin/python -m benchmarks.bench $(BENCH)

docs: $(VENV)/.with-dev
	$(VENV)/bin/python -m docs.list_rules > docs/rule-list.md

notebooks: $(VENV)/.with-dev
	$(VENV)/bin/jupyter-execute --inplace notebooks/*.ipynb

$(VENV)/bin/python:
	$(if $(PYTHON),,$(error shapeproof needs Python 3.12 or later, and none is on the PATH))
	$(PYTHON) -m venv $(VENV)

$(VENV)/.with-%: setup.cfg | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable '.[$*]'
	touch $@
