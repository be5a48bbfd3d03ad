# Any Python 3 will do here: it only installs uv, which finds or fetches the one in .python-version.
PYTHON ?= python3
UV := build/uv/bin/uv
BIN := .venv/bin
READY := .venv/.ready

.PHONY: demo test test-bi lint bench pins

demo: $(READY)
	$(BIN)/hetdb demo

# Tests start many processes, which would each compile hetdb under PYTHONDONTWRITEBYTECODE.
test: $(READY)
	$(BIN)/python -m compileall -q hetdb
	$(BIN)/pytest -q -n auto --dist worksteal

# Imports the dashboard into a real Superset, which takes 720 MB and a few minutes to install.
test-bi: $(READY) build/superset/.ready
	$(BIN)/pytest -q tests/bi/check_superset.py

lint: $(READY)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/sqlfluff lint schema sql
	$(BIN)/lint-imports

# All benchmarks, or those in ONLY="qc loading"; rewrites docs/performance.md.
bench: $(READY) build/pycytominer
	$(BIN)/python -m benchmarks $(ONLY)

# A peer whose own dependencies differ from ours.
build/pycytominer: | $(UV)
	$(UV) venv --quiet $@
	$(UV) pip install --quiet --python $@ pycytominer==1.7.1

# Superset 6.1 supports Python up to 3.12. It needs an older Flask-Caching, and does not declare
# rich and cachetools. PYENV_VERSION lets uv find a Python that pyenv installed.
build/superset/.ready: | $(UV)
	PYENV_VERSION=3.12 $(UV) venv --quiet --clear --no-project --python 3.12 build/superset
	$(UV) pip install --quiet --python build/superset \
		'apache-superset[duckdb]==6.1.0' flask-caching==2.3.1 cachetools rich
	touch $@

# Pins the latest release of every library.
pins: | $(UV)
	$(UV) pip compile --quiet --upgrade --universal --extra all --group dev \
		--no-header --no-annotate pyproject.toml --output-file requirements.txt

# Runs outside this directory, where pyenv would refuse to start without Python 3.14.
$(UV):
	cd / && $(PYTHON) -m venv "$(CURDIR)/build/uv"
	build/uv/bin/python -m pip install --quiet $$(grep '^uv==' requirements.txt)

$(READY): requirements.txt pyproject.toml .python-version | $(UV)
	$(UV) venv --quiet --clear .venv
	$(UV) pip install --quiet --python .venv --compile-bytecode --requirement requirements.txt
	$(UV) pip install --quiet --python .venv --no-deps --no-build-isolation --editable .
	$(UV) pip install --quiet --python .venv --no-deps --target .venv/duckdb-1.4 duckdb==1.4.5
	touch $@
