PYTHON ?= python3
BIN := .venv/bin
READY := .venv/.installed

.PHONY: install demo test lint

install: $(READY)

$(READY): pyproject.toml requirements-dev.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet -r requirements-dev.txt -e ".[dev]"
	touch $@

demo: $(READY)
	$(BIN)/troth demo

# Tests start many processes, and each would compile the package anew if the environment keeps no bytecode.
test: $(READY)
	$(BIN)/python -m compileall -q -x templates troth
	$(BIN)/pytest -q -n 2 --dist worksteal

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports
