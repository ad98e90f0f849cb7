PYTHON ?= python3
VENV ?= .venv
BIN := $(VENV)/bin
SOURCES := pyproject.toml setup.py $(wildcard src/*)

.PHONY: demo test lint docs bench sanitize clean

demo: $(VENV)/built
	$(BIN)/llpfast demo

test: $(VENV)/dev
	$(BIN)/pytest -q -n auto --dist loadfile

lint: $(VENV)/dev
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-cache

# -W makes an error of every warning, such as a link to a missing page or heading.
docs: $(VENV)/dev
	rm -rf build/site docs/reference/generated
	$(BIN)/sphinx-build -q -W docs build/site

# The whole jobs need the corpora: see docs/benchmarks/data.md.
bench: $(VENV)/dev
	$(if $(LLPFAST_DATA),$(BIN)/python -m bench.jobs)
	$(BIN)/python -m bench.speed $(ARGS)

# Works on a copy, so that the checkout keeps its fast extensions. Needs GCC on Linux.
sanitize: $(VENV)/dev
	mkdir -p build/sanitize
	tar -c --exclude='*.so' --exclude=__pycache__ llpfast src tests bench docs setup.py pyproject.toml README.md LICENSE \
		| tar -x -C build/sanitize
	cd build/sanitize && LLPFAST_SANITIZE=1 $(abspath $(BIN))/python setup.py -q build_ext --inplace
	cd build/sanitize && PYTHONPATH=$$PWD PYTHONMALLOC=malloc ASAN_OPTIONS=detect_leaks=0:allocator_may_return_null=1 \
		LD_PRELOAD="$$($(CC) -print-file-name=libasan.so) $$($(CC) -print-file-name=libstdc++.so.6)" \
		$(abspath $(BIN))/python -m pytest -q --capture=sys $(ARGS)

clean:
	rm -rf $(VENV) build dist docs/reference/generated *.egg-info llpfast/*.so

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

# Editable, since the checkout's llpfast/ would shadow an installed copy.
$(VENV)/built: $(SOURCES) | $(BIN)/python
	$(BIN)/python -m pip install -q -e .
	touch $@

# The tests pin PyTorch, so that its several gigabytes are not fetched anew at each of its releases.
$(VENV)/dev: $(SOURCES) | $(BIN)/python
	$(BIN)/python -m pip install -q -e ".[dev]" torch==2.13.0
	touch $(VENV)/built $@
