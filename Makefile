PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test test-images lint locks

demo: .venv/installed
	$(BIN)/modelyard demo

# The tests start hundreds of processes, which should not each compile the code.
test: .venv/installed-dev
	PYTHONDONTWRITEBYTECODE= $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

# Needs buildah or Docker. BASE_IMAGE and BUILD_OPTIONS are passed on to the builds.
test-images: .venv/installed-dev
	$(BIN)/pytest -m images

locks: .venv/installed-dev
	for variant in serving serving-catalog; do \
	  $(BIN)/uv pip compile --quiet --no-header --no-annotate --constraint constraints.txt \
	    images/$$variant.in > images/$$variant.lock; \
	done

lint: .venv/installed-dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/python tests/floors.py

.venv/installed: setup.cfg constraints.txt
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --constraint constraints.txt --editable .
	touch $@

.venv/installed-dev: .venv/installed
	$(BIN)/pip install --quiet --constraint constraints.txt --editable '.[dev]'
	touch $@
