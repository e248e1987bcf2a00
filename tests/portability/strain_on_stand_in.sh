#!/bin/sh
# Copied to tests/bin of the build, this runs the trainer on the stand-in GPU that computes.
tests=$(dirname "$0")/..
LD_PRELOAD=$tests/lib/computing_cuda.so exec "$tests/../bin/strain" "$@"
