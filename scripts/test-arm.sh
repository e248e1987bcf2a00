#!/usr/bin/env bash
# ./dev test-arm [CTEST OPTIONS]. Cross-builds strain for aarch64 in build/aarch64, and runs the unit tests of the plugin,
# the runtime and the kernels, and then `strain selftest`, under qemu-user.
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
source "$root/scripts/setup.sh"
source "$root/scripts/build.sh"
source "$root/scripts/debian.sh"

sysroot=$cache/arm64/sysroot wheels=$cache/arm64/wheels out=$root/build/aarch64
suites=(launch runtime disk kernels ops portability)
jobs=${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}

# Unpacks the arm64 builds of the libraries in packages.txt.
unpack_libraries() {
    local libraries link
    mapfile -t libraries < <(grep -E '^([a-z].*-dev|catch2)$' "$root/scripts/packages.txt" | grep -v ^python)
    debian_folder "$sysroot" bookworm extract arm64 "${libraries[@]}"
    # The emulator looks for every file in the sysroot first, and these folders must be the host's.
    rm -rf "${sysroot:?}"/{bin,dev,etc,tmp,usr/bin,var}
    # Debian would make these links if it really installed Open MPI.
    ln -sf ompi-c.pc "$sysroot/usr/lib/aarch64-linux-gnu/pkgconfig/mpi-c.pc"
    ln -sf openmpi/lib/libmpi.so "$sysroot/usr/lib/aarch64-linux-gnu/libmpi.so"
    # Absolute links become relative, because they would lead to the host's files.
    find "$sysroot" -type l -lname '/*' | while read -r link; do
        ln -sfnr "$sysroot$(readlink "$link")" "$link"
    done
}

# Unpacks torch, and the two wheels that its CPU library needs.
unpack_wheels() {
    local wanted
    wanted=$(grep -E '^(torch|nvidia-cuda-cupti|nvidia-cuda-runtime)==' "$root/scripts/requirements.txt")
    [[ ! -f $wheels.contents || $(<"$wheels.contents") != "$wanted" ]] || return 0
    say "installing torch for aarch64 into $wheels (about 1 GB)"
    rm -rf "$wheels"
    "$python" -m pip install --quiet --no-input --disable-pip-version-check --no-deps --no-compile --target "$wheels" \
        --only-binary=:all: --platform=manylinux{_2_28,_2_25,2014}_aarch64 --requirement <(echo "$wanted") >&2
    echo "$wanted" >"$wheels.contents"
}

cross_build() {
    local program
    cmake -S "$root" -B "$out" -G Ninja --toolchain "$root/cmake/Aarch64.cmake" "-DCMAKE_SYSROOT=$sysroot" \
        "-DCMAKE_FIND_ROOT_PATH=$wheels" "-DLibTorch_ROOT=$wheels/torch" "-DSTRAIN_PYTHON=$python" \
        "-DCMAKE_CXX_COMPILER_LAUNCHER=$(compiler_cache)" \
        -DSTRAIN_CUDA=OFF -DSTRAIN_PARQUET=OFF -DSTRAIN_TESTS=ON -DSTRAIN_WERROR=ON >&2
    cmake --build "$out" --parallel "$jobs" \
        --target spank_strain strainctl "${suites[@]/%/_test}" strain >&2
    for program in bin/strain bin/strainctl tests/bin/inspect_fabric; do
        printf '#!/bin/bash\nexec qemu-aarch64 %q "$@"\n' "$out/$program.aarch64" |
            install /dev/stdin "$out/$program"
    done
}

# The tests that run under Slurm are left out, because this host's Slurm cannot load a plugin for aarch64.
run_tests() {
    ctest --test-dir "$out" --parallel "$jobs" --output-on-failure --no-tests=error --label-exclude '^full$' \
        --tests-regex "^($(IFS='|' && echo "${suites[*]}")):" --exclude-regex 'under Slurm' "$@" </dev/null
    "$out/bin/strain" selftest --use_cpu
}

set_up
mkdir -p "$cache/arm64"
{
    flock 8 # Another checkout may be installing.
    install_packages g++-aarch64-linux-gnu qemu-user
    unpack_libraries
    unpack_wheels
} 8>"$cache/setup.lock"

# LeakSanitizer needs ptrace, which the emulator lacks.
export QEMU_LD_PREFIX=$sysroot ASAN_OPTIONS=detect_leaks=0
cross_build

# Grace has pages of 64 KiB, but qemu 7.2 crashes in the dynamic loader when it emulates both its instructions and its
# page size. The two are therefore tested separately.
say "on a processor like Grace: NEON, bf16 and SVE2 of 128 bits, with pages of 4 KiB"
QEMU_CPU=max,sve-default-vector-length=16,sme=off,pauth=off run_tests "$@"
say "on a Neoverse N1: NEON alone, with pages of 64 KiB"
suites=("${suites[@]:1}") # This drops the launch tests, whose ASan does not start with emulated 64 KiB pages.
QEMU_CPU=neoverse-n1 QEMU_PAGESIZE=65536 run_tests "$@"
