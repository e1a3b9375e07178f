#!/bin/sh
# Regenerate the stubs in client/keepsight/v1.
# Stubs refuse a runtime older than their generator, so these are no newer than the oldest that pyproject.toml allows.
set -eu
cd "$(dirname "$0")"
tools=$(mktemp -d)
trap 'rm -rf "$tools"' EXIT
python3 -m venv "$tools"
"$tools/bin/pip" install --quiet grpcio==1.71.0 grpcio-tools==1.71.0 'protobuf==5.29.*' mypy-protobuf==3.6.0
PATH="$tools/bin:$PATH" python -m grpc_tools.protoc --proto_path=. \
    --python_out=../client --grpc_python_out=../client --mypy_out=../client --mypy_grpc_out=../client \
    keepsight/v1/tracking.proto
