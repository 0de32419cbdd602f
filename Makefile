# Each target sets up what it needs in $(VENV). To use another Python: make test PYTHON=python3.14
PYTHON ?= python3
VENV ?= .venv
BIN := $(abspath $(VENV))/bin
# Compiling every module of every package takes minutes, and most are never imported.
PIP := $(BIN)/python -m pip install --quiet --no-compile
export PATH := $(BIN):$(PATH):$(abspath .quarto-env/bin)
# The tests start hundreds of kernels, and each would compile the package again.
unexport PYTHONDONTWRITEBYTECODE

.PHONY: demo lab docs pictures test lint unit ipykernel6 colab tutorials record exercises bench interop \
	install-check windows constraints

$(BIN)/python:
	$(PYTHON) -m venv $(VENV)

$(VENV)/has-%: pyproject.toml constraints.txt | $(BIN)/python
	$(PIP) --constraint constraints.txt --editable ".[$*]"
	touch $@

$(VENV)/ipykernel6: | $(BIN)/python
	$(PIP) --no-deps --target $@ ipykernel==6.31.0 nest-asyncio==1.6.0

# The versions that Colab pins, and what they import.
$(VENV)/colab: | $(BIN)/python
	$(PIP) --no-deps --target $@ ipython==7.34.0 ipykernel==6.17.1 ipywidgets==7.7.1 \
		ipython-genutils==0.2.0 backcall==0.2.0 pickleshare==0.7.5 decorator==5.2.1 \
		nest-asyncio==1.6.0

# ppi-python also installs a top-level `tests` package, which would hide ours.
$(VENV)/ppi: | $(BIN)/python
	$(PIP) --no-deps --target $@ ppi-python==0.2.3
	rm -r $@/tests

demo: $(VENV)/has-tutorials
	@$(BIN)/python notebooks/scripts/demo.py

lab: $(VENV)/has-tutorials
	$(BIN)/jupyter lab --notebook-dir=. \
		--LabApp.default_url=/lab/tree/notebooks/01-first-loop.ipynb $(LAB_OPTIONS)

docs: $(VENV)/has-docs
	NO_MKDOCS_2_WARNING=1 $(BIN)/mkdocs build --strict --quiet
	@echo "The manual is at file://$(abspath build/site/index.html)"

pictures: $(VENV)/has-test
	$(BIN)/python -m tests.by_hand.pictures

test: lint docs ipykernel6 colab tutorials unit

lint: $(VENV)/has-test
	$(BIN)/ruff check
	$(BIN)/ruff format --check --quiet
	$(BIN)/mypy
	$(BIN)/lint-imports

# Sorted by their number of tests, the slow browser files would come last, on one process.
unit: $(VENV)/has-test $(VENV)/ppi
	$(BIN)/pytest --quiet --numprocesses 2 --dist loadfile --no-loadscope-reorder --durations 15

ipykernel6: $(VENV)/has-test $(VENV)/ipykernel6
	PYTHONPATH=$(abspath $(VENV))/ipykernel6 $(BIN)/pytest --quiet --numprocesses 2 \
		--dist loadfile tests/notebook/test_control.py tests/browser/test_controls.py \
		-k "not notebook] and not panel"

colab: $(VENV)/has-test $(VENV)/colab
	KERNEL_PYTHONPATH=$(abspath $(VENV))/colab $(BIN)/pytest --quiet --numprocesses 2 \
		--dist loadfile $(addprefix tests/notebook/test_,magic.py control.py code.py continue.py)

# On a copy, so that the replies of your own experiments play no part.
tutorials: $(VENV)/has-test
	rm -rf build/tutorials && mkdir -p build/tutorials
	cp notebooks/*.* build/tutorials
	CASCADE_MODEL= CASCADE_REPLAY=only $(BIN)/pytest --quiet --nbval --nbval-current-env \
		build/tutorials/*.ipynb

record: $(VENV)/has-tutorials
	$(BIN)/python notebooks/scripts/record.py

# Every part runs, and the target fails if any missed its mark.
bench: $(VENV)/has-bench
	status=0; for part in speed view documents python estimates; do \
		$(BIN)/python -m tests.benchmarks.$$part || status=1; done; exit $$status

.quarto-env:
	micromamba create --yes --quiet --prefix $(abspath $@) --channel conda-forge quarto

.tools/bin/llama-server:
	micromamba create --yes --quiet --prefix $(abspath .tools) --channel conda-forge "llama.cpp=*=cpu*"

# Beside llama.cpp, Ollama loads the wrong ggml library and crashes.
.tools/ollama: | .tools/bin/llama-server
	micromamba create --yes --quiet --prefix $(abspath $@) --channel conda-forge "ollama=*=cpu*"

.tools/litellm: | .tools/bin/llama-server
	$(PYTHON) -m venv $@
	$@/bin/python -m pip install --quiet "litellm[proxy]==1.108.22"

interop: $(VENV)/has-test .tools/ollama .tools/litellm
	$(BIN)/pytest --quiet -rP --show-capture=stdout tests/by_hand/check_servers.py

exercises: $(VENV)/has-test
	$(BIN)/pytest --quiet -s tests/by_hand/check_exercises.py

install-check: $(VENV)/has-test
	$(BIN)/pytest --quiet -s tests/by_hand/check_install.py

windows: $(VENV)/has-test
	$(PIP) uv
	$(BIN)/pytest --quiet -s tests/by_hand/check_windows.py

constraints: | $(BIN)/python
	$(PIP) uv
	$(BIN)/uv pip compile pyproject.toml --quiet --extra test --universal --python-version 3.11 \
		--no-annotate --no-header --output-file constraints.txt
