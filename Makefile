PYTHON ?= python3
BIN := .venv/bin

.PHONY: demo test lint benchmarks wheel

demo: .venv/.run
	$(BIN)/visitprofiles demo

test: .venv/.dev
	$(BIN)/pytest --numprocesses 3 --dist loadfile --no-loadscope-reorder

lint: .venv/.dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports

benchmarks: .venv/.benchmarks
	$(BIN)/python -m benchmarks

# A wheel with its kernels compiled, for this Python version and platform.
wheel: .venv/.run
	$(BIN)/python -m visitprofiles.cli.warm_up
	$(BIN)/uv build --quiet --wheel --python .venv
	rm -r service/visitprofiles/compiled

# uv installs in a fraction of pip's time.
$(BIN)/uv:
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet uv

.venv/.run: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv --editable .
	touch $@

.venv/.%: pyproject.toml | $(BIN)/uv
	$(BIN)/uv pip install --quiet --compile-bytecode --python .venv --editable '.[$*]'
	touch $@
