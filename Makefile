PYTHON ?= python3
BIN := .venv/bin
# With another BIN, `make bench` and `make gpu` use the Python there as it is, and install nothing.
INSTALLED := $(if $(filter .venv/bin,$(BIN)),.venv/installed-dev)
FROM_CHECKOUT := PYTHONPATH="$(CURDIR)/kernels$${PYTHONPATH:+:$$PYTHONPATH}" $(BIN)/python

.PHONY: demo test lint bench gpu lessons site

demo: .venv/installed
	$(BIN)/vit demo

test: .venv/installed-dev
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4 --dist worksteal $(ARGS)

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

bench: $(INSTALLED)
	@$(FROM_CHECKOUT) -m benchmarks $(ARGS)

gpu: $(INSTALLED)
	@$(FROM_CHECKOUT) -m benchmarks.gpu $(ARGS)

lessons: .venv/installed-dev
	$(BIN)/python -m vit.course.notebooks

site: .venv/installed-dev
	$(BIN)/python -m website

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml setup.py | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

.venv/installed-dev: pyproject.toml setup.py | $(BIN)/pip
	$(BIN)/pip install --editable ".[dev]"
	touch $@ .venv/installed
