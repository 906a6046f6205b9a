VENV ?= .venv
PYTHON ?= $(shell for p in python3.12 python3.13 python3.14 python3 python; do \
	$$p -c 'import sys; sys.exit(sys.version_info < (3, 12))' 2>/dev/null && { echo $$p; break; }; done)

# The oldest versions that setup.cfg admits, with the packages that need them.
OLDEST = pytensor==3.3.8 pymc==6.3.1 numba==0.62.0 nutpie==0.16.11 \
	pymc-marketing==1.3.0 pymc-extras==0.15.1 bambi
OLDEST_TESTS = tests/test_companions.py tests/differential tests/rewrites/guard \
	tests/rewrites/stock_fixes/test_stock_fixes.py \
	$(foreach name,broadcasting maths random_programs scan,tests/rewrites/kernels/test_$(name).py)

.PHONY: docs notebooks demo test test-oldest lint bench

demo: $(VENV)/.with-pymc
	$(VENV)/bin/python -m benchmarks.demo

test: $(VENV)/.with-dev
	$(VENV)/bin/python -m pytest -q -n 2

test-oldest: $(VENV)-oldest/.installed
	$(VENV)-oldest/bin/python -m pytest -q -n 2 $(OLDEST_TESTS) -k 'not (jax or jit or cvm or any_part or Pareto or python-1)'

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

$(VENV)/bin/python $(VENV)-oldest/bin/python:
	$(if $(PYTHON),,$(error shapeproof needs Python 3.12 or later, and none is on the PATH))
	$(PYTHON) -m venv $(@:/bin/python=)

$(VENV)/.with-%: setup.cfg | $(VENV)/bin/python
	$(VENV)/bin/python -m pip install --quiet --editable '.[$*]'
	touch $@

$(VENV)-oldest/.installed: setup.cfg Makefile | $(VENV)-oldest/bin/python
	$(VENV)-oldest/bin/python -m pip install --quiet --no-compile --editable '.[pymc,verify]' \
		$(OLDEST) mpmath pytest pytest-xdist
	touch $@
