PYTHON ?= python3
PYTHON312 ?= python3.12
VENV ?= .venv
BIN = $(VENV)/bin

.PHONY: demo test test-suites lint docs bench

demo: $(VENV)/.with-shap
	$(BIN)/gemfix demo

test: $(VENV)/.with-dev
	$(BIN)/pytest

# Each benchmark suite, at its quick size.
test-suites: $(VENV)/.with-dev
	$(BIN)/pytest tests/gemfix_bench/suites

lint: $(VENV)/.with-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

# A warning, such as a broken link or anchor, is an error. Open build/site/docs/index.html.
docs: $(VENV)/.with-dev
	$(BIN)/sphinx-build --quiet --fresh-env --fail-on-warning --conf-dir docs . build/site

# The strongest peers need shapiq 1.8, and so Python 3.12.
bench:
	$(MAKE) PYTHON=$(PYTHON312) VENV=.venv-bench ALSO="'shapiq>=1.8'" .venv-bench/.with-bench
	.venv-bench/bin/gemfix bench $(SUITE)

$(VENV)/.with-%: pyproject.toml
	test -d $(VENV) || $(PYTHON) -m venv $(VENV)
	$(BIN)/pip install --quiet --editable '.[$*]' $(ALSO)
	touch $@
