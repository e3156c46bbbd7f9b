#!/bin/sh
# Installs conda-forge's Mesa lavapipe, a software Vulkan driver, in the user's cache folder and
# prints the value for VK_DRIVER_FILES. Debian 12's Mesa is too old for ONNX Runtime's WebGPU.
set -eu

prefix="${XDG_CACHE_HOME:-$HOME/.cache}/padfuzz/lavapipe"
if [ ! -e "$prefix/complete" ]; then
    rm -rf "$prefix"
    micromamba create --yes --quiet --prefix "$prefix" --channel conda-forge mesa-lavapipe >&2
    touch "$prefix/complete"
fi
ls "$prefix"/share/vulkan/icd.d/lvp_icd.*.json
