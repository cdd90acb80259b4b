#!/bin/sh
# Installs the checkout that holds this script. Usage: install.sh EXTRAS [PIP ARGUMENT]...
set -eu
extras=$1
shift
python -m pip install "$(cd "$(dirname "$0")/.." && pwd)[$extras]" "$@"

# A CUDA build of torch brings upstream Triton, which overwrites triton-ascend's files.
if python -m pip show --quiet triton 2>/dev/null; then
    version=$(python -c 'from importlib.metadata import version; print(version("triton-ascend"))')
    python -m pip uninstall --yes triton triton-ascend
    python -m pip install --no-deps "triton-ascend==$version"
fi
