#!/bin/sh
# Runs a script in a Python that has ONNX Runtime, if there is one.
if [ -z "${LOCKSTEP_ONNX_PYTHON-}" ]; then
    echo "skipped: LOCKSTEP_ONNX_PYTHON is not set; Scripts/test sets it"
    exit 77
fi
exec "$LOCKSTEP_ONNX_PYTHON" "$@"
