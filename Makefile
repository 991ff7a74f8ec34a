PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed
# Tests start many processes, and each would compile its imports anew if none kept their bytecode.
PYTEST := env -u PYTHONDONTWRITEBYTECODE $(BIN)/pytest -q -n 2 --dist worksteal

.PHONY: install demo test test-all lint

install: $(READY)

$(READY): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint requirements-dev.txt uv
	$(BIN)/uv pip install --quiet --python $(BIN)/python -r requirements-dev.txt -e ".[dev]"
	$(BIN)/python -m compileall -q -x templates troth
	touch $@

demo: $(READY)
	env -u PYTHONDONTWRITEBYTECODE $(BIN)/troth demo

test: $(READY)
	$(PYTEST) -m "not slow"

test-all: $(READY)
	$(PYTEST)

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
