PYTHON ?= python3.11
GPU_PYTHON ?= python3.12
PORT ?= 8000
BIN := .venv/bin
PIP := $(BIN)/python -m pip
INSTALLED := .venv/.installed
UPSTREAM_TRITON := .upstream-triton/triton
PEER_KERNELS := .peer-kernels/flag_gems
OLDER_COMPILERS := $(foreach version,1.0.0 1.1.0,.compilers/$(version)/ascendnpuir)

.PHONY: setup compilers run test lint gpu-check clean

setup: $(INSTALLED)

# A CUDA build of torch brings upstream Triton, whose files triton-ascend shares. Removing both and
# installing triton-ascend last leaves it whole.
$(INSTALLED): pyproject.toml constraints.txt
	@command -v $(PYTHON) >/dev/null || { echo "$(PYTHON) was not found, and triton-ascend 3.2.0 has no wheel for a later Python. Install Python 3.11 (for example with 'uv python install 3.11'), or run: make PYTHON=/path/to/python3.11"; exit 1; }
	$(PYTHON) -m venv .venv
	$(PIP) install --quiet --constraint constraints.txt --editable '.[offline,postgres,dev]'
	if $(PIP) show --quiet triton 2>/dev/null; then \
		$(PIP) uninstall --quiet --yes triton triton-ascend && \
		$(PIP) install --quiet --constraint constraints.txt triton-ascend; \
	fi
	touch $@

# Kept out of .venv for the same reason. The tests compile every kernel for a GPU with it.
$(UPSTREAM_TRITON): | $(INSTALLED)
	$(PIP) install --quiet --no-deps --target $(@D) triton==3.6.0

# Other projects' kernels, which the tests check and tune. They pin versions that clash with ours.
$(PEER_KERNELS): | $(INSTALLED)
	$(PIP) install --quiet --no-deps --target $(@D) liger-kernel==0.8.5 fla-core==0.6.0 flag-gems==5.0.2 einops

# Hosts have the compiler of their CANN, so every default must compile under these too.
compilers: $(OLDER_COMPILERS)

.compilers/%/ascendnpuir: | $(INSTALLED)
	$(PIP) install --quiet --no-deps --target $(@D) ascendnpu-ir==$*

run: $(INSTALLED)
	$(BIN)/tiletune tune --suite quick --url http://127.0.0.1:$(PORT)
	$(BIN)/tiletune serve --port $(PORT)

test: $(INSTALLED) $(UPSTREAM_TRITON) $(PEER_KERNELS) $(OLDER_COMPILERS)
	@# Tests start hundreds of processes, which may be forbidden to keep their bytecode.
	$(BIN)/python -m compileall -q app migrations tests/support
	$(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@# Scripts import the package under its installed name, which mypy finds only as a folder.
	mkdir -p .mypy_cache/path && ln -sfn ../../app .mypy_cache/path/tiletune
	MYPYPATH=.mypy_cache/path $(BIN)/mypy --follow-imports silent benchmarks examples
	$(BIN)/lint-imports

.venv-cuda/.installed: pyproject.toml
	$(GPU_PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable '.[cuda,dev]' 'triton==3.6.*'
	touch $@

gpu-check: .venv-cuda/.installed
	.venv-cuda/bin/pytest -m cuda tests/device
	.venv-cuda/bin/python benchmarks/kernels.py --backend cuda

clean:
	rm -rf .venv .venv-cuda .upstream-triton .peer-kernels .compilers build dist *.egg-info
