#!/usr/bin/env bash
# Fuzz the real DirectML wheels under Wine, blind, and run the harness's own tests there.
set -euo pipefail
cd "$(dirname "$0")/../.."
rig=tests/directml/rig.sh
out=reports/$(date +%Y%m%d-%H%M%S)-directml

$rig build
# Findings are the point here, so status 1 is success. The corpus is left out to keep it blind.
$rig python -m padfuzz fuzz -b torch-directml,onnxruntime-directml --time "${TIME:-15m}" \
    --corpus "$out/no-corpus" --out "$out" || [ $? = 1 ]
$rig python tests/directml/expect.py "$out"
$rig python -m pytest -p no:cacheprovider tests/test_workers.py tests/test_portable.py
