#!/bin/sh
# Installs the checkout that holds this script. Usage: install.sh EXTRAS [PIP ARGUMENT]...
set -eu
extras=$1
shift
pip() { python3 -m pip "$@"; }

# pip does not heed the pins of what is installed already, so hold the matched set and its pins where they
# are. An install that needs another version of one then fails, and changes nothing.
held=$(mktemp)
trap 'rm -f "$held"' EXIT
pip list --format freeze | grep -iE '^(torch([-_]npu)?|triton([-_]ascend)?|numpy|scipy|attrs)==' >"$held" || true
pip install --constraint "$held" "$(cd "$(dirname "$0")/.." && pwd)[$extras]" "$@"

case ",$extras," in *,ascend,*)
    for name in torch torch_npu triton-ascend; do
        pip show --quiet "$name" || {
            echo "$name is missing. Build on an image that holds a matched set: see docs/install.md." >&2
            exit 1
        }
    done
esac

# A CUDA build of torch brings upstream Triton, which overwrites the files of triton-ascend 3.2.0. Later
# releases depend on upstream Triton, and one that the image came with is not ours to repair.
installed=$(pip list --format freeze | tr _ -)
if echo "$installed" | grep -q '^triton==' && echo "$installed" | grep -qx 'triton-ascend==3.2.0' &&
    ! grep -q '^triton==' "$held"; then
    pip uninstall --yes triton triton-ascend
    pip install --no-deps triton-ascend==3.2.0
fi
