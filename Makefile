PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint bench lessons

demo: .venv/installed
	$(BIN)/vit demo

test: .venv/installed-dev
	$(BIN)/pytest -q --numprocesses auto --maxprocesses 4

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy

bench: .venv/installed-dev
	$(BIN)/python -m benchmarks

lessons: .venv/installed-dev
	$(BIN)/python -m vit.course.notebooks

$(BIN)/pip:
	$(PYTHON) -m venv .venv

.venv/installed: pyproject.toml setup.py | $(BIN)/pip
	$(BIN)/pip install --editable .
	touch $@

.venv/installed-dev: pyproject.toml setup.py | $(BIN)/pip
	$(BIN)/pip install --editable ".[dev]"
	touch $@ .venv/installed
