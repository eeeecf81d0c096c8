# Each target builds .venv from the hashed locks first. Pass Snakemake's arguments in ARGS:
#   make run ARGS="--config data=PATH"
PYTHON ?= python$(shell cat .python-version)
BIN := .venv/bin
PYTEST := $(BIN)/python -m pytest
INSTALL := $(BIN)/python -m pip install --quiet --disable-pip-version-check

.PHONY: run test test-slow test-cluster lint bench docs lock install

run: .venv/.installed
	$(BIN)/ferbench run $(ARGS)

install: .venv/.installed

test: .venv/.developing
	$(PYTEST) -n auto --dist loadfile -m "not slow and not cluster" $(ARGS)

test-slow: .venv/.developing
	$(PYTEST) -n auto --dist loadfile -m slow $(ARGS)

test-cluster: .venv/.developing
	tests/support/slurm/with-slurm.sh $(PYTEST) -m cluster $(ARGS)

lint: .venv/.developing
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache --no-logo
	$(BIN)/snakefmt --check Snakefile workflow/Snakefile rules
	$(BIN)/snakemake --lint

bench: .venv/.developing
	$(BIN)/python -m benchmarks $(ARGS)

# The API and config references, the JSON schema and the conda environments are generated.
docs: .venv/.developing
	$(BIN)/python -m tools.generate_files

COMPILE := uv pip compile --quiet pyproject.toml --universal --python $(PYTHON) \
	--no-header --no-annotate
LOCK := $(COMPILE) --group build --generate-hashes
lock:
	$(LOCK) -o envs/requirements.lock
	$(LOCK) --group dev -c envs/requirements.lock -o envs/dev.lock
	$(COMPILE) --all-extras --no-deps -c envs/requirements.lock -o envs/extras.lock

.venv/.installed: envs/requirements.lock pyproject.toml
	@command -v $(PYTHON) >/dev/null || { echo "Installing ferbench needs $(PYTHON), which was" \
		"not found. Install it, or name it with PYTHON=PATH." >&2; exit 1; }
	@$(if $(SKIP_CHECK),,$(PYTHON) envs/check_platform.py)
	$(PYTHON) -m venv .venv
	$(INSTALL) --require-hashes -r envs/requirements.lock
	$(INSTALL) --no-deps --no-build-isolation --editable .
	touch $@

.venv/.developing: .venv/.installed envs/dev.lock
	$(INSTALL) --require-hashes -r envs/dev.lock
	touch $@
