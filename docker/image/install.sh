#!/bin/sh
# Installs the server and its weights under the folder $1. Run it from the repository's root.
set -eu
prefix=$1
export PIP_NO_CACHE_DIR=1

python3 -m venv "$prefix/venv"
if [ -n "${TORCH_INDEX:-}" ]; then
    "$prefix/venv/bin/pip" install --no-deps --index-url "$TORCH_INDEX" --constraint constraints.txt torch
fi
"$prefix/venv/bin/pip" install --constraint constraints.txt '.[store]'
"$prefix/venv/bin/keepsight" models --fetch --to "$prefix/models"
cp docker/image/*.py "$prefix"

# Numba trusts its cache only while a source's time is unchanged, and an image's layers keep only whole seconds.
find "$prefix"/venv/lib/*/site-packages/keepsight_trackers -name '*.py' -exec touch -t 202001010000 {} +
"$prefix/venv/bin/python" -m compileall -q "$prefix"/venv/lib/*/site-packages/keepsight_trackers
