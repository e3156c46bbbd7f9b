PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin

.PHONY: fuzz test quality test-full lint replay ledger scoreboard-picture directml

fuzz: $(VENV)/.ready
	$(BIN)/padfuzz fuzz --time 60s $(ARGS)

test: $(VENV)/.ready
	$(BIN)/pytest -n 2 --dist worksteal --ignore tests/quality $(ARGS)

# What a search finds, on planted faults.
quality: $(VENV)/.ready
	$(BIN)/pytest -n 2 --dist worksteal tests/quality $(ARGS)

test-full: $(VENV)/.full $(VENV)/node_modules/onnxruntime-web
	$(BIN)/pytest -m "slow or not slow" $(ARGS)

lint: $(VENV)/.ready
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/python tools/plain_code.py
	$(BIN)/mypy
	PYTHONPATH=backends $(BIN)/lint-imports --no-cache

replay: $(VENV)/.ready
	$(BIN)/padfuzz replay $(ARGS)

ledger: $(VENV)/.ready
	$(BIN)/python docs/ledger.py

# Needs Chromium on PATH.
scoreboard-picture: ledger
	$(BIN)/python docs/scoreboard_picture.py

# Needs root: the rig is a chroot.
directml:
	tests/directml/run.sh

$(VENV)/.ready: requirements.txt pyproject.toml
	test -x $(BIN)/python || $(PYTHON) -m venv $(VENV)
	$(BIN)/python -m pip install --quiet -r requirements.txt
	$(BIN)/python -m pip install --quiet --no-deps --editable .
	touch $@

# For the guide's example. Needs Node and npm.
$(VENV)/node_modules/onnxruntime-web: | $(VENV)/.ready
	npm install --prefix $(VENV) --no-save --no-package-lock --ignore-scripts --no-audit --no-fund onnxruntime-web@1.31.1

$(VENV)/.full: $(VENV)/.ready requirements-full.txt
	$(BIN)/python -m pip install --quiet -r requirements-full.txt
	touch $@
