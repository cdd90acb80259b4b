IS_SUPPORTED := import ensurepip, sys; sys.exit(not (3, 11) <= sys.version_info < (3, 14))
PYTHON ?= $(shell for one in python3 python3.11 python3.12 python3.13; do $$one -c '$(IS_SUPPORTED)' 2>/dev/null && echo $$one && break; done)
PORT ?= 8000
BIN := .venv/bin
PIP := $(BIN)/python -m pip
INSTALLED := .venv/.installed
UPSTREAM_TRITON := .upstream-triton/triton
LATEST_ASCEND := .latest-triton-ascend/triton
OLDEST_TORCH := .oldest-torch/torch
PEER_KERNELS := .peer-kernels/flag_gems
OLDER_COMPILERS := $(foreach version,1.0.0 1.1.0,.compilers/$(version)/ascendnpuir)
HAS_FIRST_RELEASE := $(PIP) show triton-ascend | grep -qx 'Version: 3.2.0'
PYTEST := $(BIN)/pytest --numprocesses auto --maxprocesses 4 --dist loadfile --no-loadscope-reorder
NO_DEVICE := not npu and not cuda
TESTS_OF_TRITON := $(addprefix tests/,backends benchmarks checks cli compiler contract kernels launchers nn runtime test_manual.py test_production_loop.py)
TESTS_OF_TORCH := $(addprefix tests/,nn kernels/test_autograd.py runtime/test_kernel_calls.py \
	runtime/test_remembered_calls.py launchers/test_lookup.py launchers/test_key.py \
	launchers/test_fallback.py launchers/test_autotune.py launchers/test_standin.py)
# The x86 wheel of torch 2.7.1 does not import without these.
CUDA_LIBRARIES := $(if $(filter x86_64,$(shell uname -m)),$(addprefix nvidia-,cublas-cu12==12.6.4.1 \
	cuda-cupti-cu12==12.6.80 cuda-runtime-cu12==12.6.77 cudnn-cu12==9.5.1.17 cufft-cu12==11.3.0.4 \
	cufile-cu12==1.11.1.6 curand-cu12==10.3.7.77 cusparse-cu12==12.5.4.2 cusparselt-cu12==0.6.3 \
	nccl-cu12==2.26.2 nvjitlink-cu12==12.6.85))

.PHONY: setup compilers run test test-full lint gpu-check clean

setup: $(INSTALLED)

# A CUDA build of torch brings upstream Triton, whose files triton-ascend 3.2.0 shares. Removing both and
# installing triton-ascend last leaves it whole. Later releases are installed over upstream's by design.
$(INSTALLED): pyproject.toml constraints.txt
	@test -n "$(PYTHON)" || { echo "No Python from 3.11 to 3.13 with venv was found. Install one, or run: make PYTHON=/path/to/python"; exit 1; }
	test -x $(BIN)/python || $(PYTHON) -m venv .venv
	$(PIP) install --quiet --constraint constraints.txt --editable '.[offline,postgres,dev]'
	if $(PIP) show --quiet triton 2>/dev/null && $(HAS_FIRST_RELEASE); then \
		$(PIP) uninstall --quiet --yes triton triton-ascend && \
		$(PIP) install --quiet --constraint constraints.txt triton-ascend; \
	fi
	touch $@

# Kept out of .venv for the same reason. The tests compile every kernel for a GPU with it.
$(UPSTREAM_TRITON): | $(INSTALLED)
	$(PIP) install --quiet --no-deps --target $(@D) triton==3.6.0

# Its wheel holds a whole Triton. With both named here, pip would write upstream's files over it.
$(LATEST_ASCEND): | $(INSTALLED)
	$(PIP) install --quiet --no-deps --target $(@D) triton-ascend==3.6.0.post4

$(OLDEST_TORCH): | $(INSTALLED)
	$(PIP) install --quiet --no-deps --target $(@D) torch==2.7.1 $(CUDA_LIBRARIES)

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
	$(PYTEST) -m 'not slow and $(NO_DEVICE)'

# From Python 3.12, .venv itself has the latest triton-ascend, and 3.2.0 has no wheel.
test-full: test $(OLDEST_TORCH)
	$(PYTEST) -m 'slow and $(NO_DEVICE)'
	PYTHONPATH=$(abspath $(dir $(OLDEST_TORCH))) $(PYTEST) $(TESTS_OF_TORCH)
	if $(HAS_FIRST_RELEASE); then \
		$(MAKE) $(LATEST_ASCEND) && PYTHONPATH=$(abspath $(dir $(LATEST_ASCEND))) $(PYTEST) $(TESTS_OF_TRITON); \
	fi

lint: $(INSTALLED)
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	@# Scripts import the package under its installed name, which mypy finds only as a folder.
	mkdir -p .mypy_cache/path && ln -sfn ../../app .mypy_cache/path/tiletune
	MYPYPATH=.mypy_cache/path $(BIN)/mypy --follow-imports silent benchmarks examples
	$(BIN)/lint-imports

.venv-cuda/.installed: pyproject.toml
	$(PYTHON) -m venv $(@D)
	$(@D)/bin/python -m pip install --quiet --editable '.[cuda,dev]' 'triton==3.6.*'
	touch $@

gpu-check: .venv-cuda/.installed
	.venv-cuda/bin/pytest -m cuda tests/device
	.venv-cuda/bin/python benchmarks/kernels.py --backend cuda

clean:
	rm -rf .venv .venv-cuda .upstream-triton .latest-triton-ascend .oldest-torch .peer-kernels .compilers build dist *.egg-info
