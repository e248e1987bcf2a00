#!/usr/bin/env bash
# ./dev package [CPACK OPTIONS]. Makes strain-slurm and strain, each as .deb and .rpm, in build/packages.
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
source "$root/scripts/setup.sh"
source "$root/scripts/build.sh"

build_product
packages=$root/build/packages
rm -rf "$packages"
for name in strain-slurm strain; do
    cpack --config "$root/build/packaging/$name.cmake" -G 'DEB;RPM' -B "$packages" "$@" >&2
done
rm -r "$packages/_CPack_Packages"
printf '%s\n' "$packages"/*
grep --quiet 'for CUDA' "$root/build/packaging/strain.cmake" ||
    say "this trainer is for CPUs only; for GPUs, put CUDA 13's nvcc on the PATH and run this again"
