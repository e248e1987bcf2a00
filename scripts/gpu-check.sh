#!/usr/bin/env bash
# ./dev gpu-check               compares one GPU with the CPU, and strain with DeepSpeed; needs only torch and the bundle
# ./dev gpu-check --no-timing   checks the values only, as the stand-in GPU can
# ./dev gpu-check --profile     times strain, and lists its slowest kernels
# ./dev gpu-check --sanitize    runs strain selftest under NVIDIA's compute-sanitizer
# ./dev gpu-check --bundle      on a development machine, builds that bundle
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
source "$root/scripts/setup.sh"
source "$root/scripts/build.sh"

readonly MAX_BUNDLE_MIB=60
build=$root/build-gpu
bundle=$root/build-gpu-bundle

find_python() {
    local candidate
    for candidate in ${STRAIN_PYTHON:-} "$python" python3 python; do
        if "$candidate" -c 'import importlib.util as u; exit(not u.find_spec("torch"))' 2>/dev/null; then
            python=$(command -v "$candidate")
            return
        fi
    done
    die "no Python here has torch; name one in STRAIN_PYTHON"
}

# Prints what a bundle's programs depend on: the versions of LibTorch and of its CUDA, and a hash of the sources.
fingerprint() {
    "$python" -c 'import torch; print("torch", *torch.__version__.split(".")[:2], "CUDA", str(torch.version.cuda)[:2])'
    cd "$root"
    find CMakeLists.txt cmake fabric posix runtime trainer -type f -print0 | LC_ALL=C sort -z |
        xargs -0 sha256sum | sha256sum
}

# bundled_libraries PROGRAM: prints the shared libraries that it needs, directly or not. It leaves out those that the GPU
# host has, which are the C and C++ runtimes, LibTorch, CUDA and NCCL.
bundled_libraries() {
    local name path
    while read -r name; do
        [[ ! $name =~ ^(ld-|lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.|lib(torch|c10|cuda|nccl)) ]] || continue
        path=$(ldd "$1" | awk -v name="$name" '$1 == name { print $3 }')
        echo "$path"
        bundled_libraries "$path"
    done < <(objdump -p "$1" | awk '$1 == "NEEDED" { print $2 }')
}

# compile [CMAKE OPTIONS]: builds strain with no RPATH, so that it takes LibTorch from whichever Python the check finds.
compile() {
    local launcher=
    if command -v ccache >/dev/null; then
        launcher=$(compiler_cache)
    fi
    cmake -S "$root" -B "$build" -G Ninja -DSTRAIN_CUDA=ON -DSTRAIN_{MPI,PMIX,CURL,PLUGIN}=OFF \
        -DCMAKE_SKIP_BUILD_RPATH=ON -DSTRAIN_PYTHON="$python" -DCMAKE_{CXX,CUDA}_COMPILER_LAUNCHER="$launcher" "$@" &&
        cmake --build "$build" --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target strain
}

# Collects wheels of DeepSpeed and of what it needs beyond torch and transformers, for each Python version that the GPU
# host may have.
collect_wheels() {
    local version options=(--quiet --disable-pip-version-check --no-deps --constraint "$root/scripts/requirements.txt")
    rm -rf "$bundle/wheels"
    DS_ACCELERATOR=cpu "$python" -m pip wheel "${options[@]}" --no-build-isolation --wheel-dir "$bundle/wheels" deepspeed
    for version in 3.{11..13}; do
        "$python" -m pip download "${options[@]}" --dest "$bundle/wheels" --only-binary=:all: --python-version "$version" \
            --platform={manylinux2014,manylinux_2_28}_"$(uname -m)" \
            annotated-types einops hjson msgpack psutil py-cpuinfo pydantic pydantic-core typing-extensions typing-inspection
    done
}

# ICU's 30 MiB of tables would not fit the bundle, and converting between Unicode's own encodings needs none of them.
empty_icu_tables() {
    local tables=("$bundle"/lib/libicudata.so.*)
    cc -shared -fPIC -Wl,-soname,"${tables[0]##*/}" -o "${tables[0]}" -x c - <<<"const char icudt${tables[0]##*.}_dat[256] = {0};"
}

pack() {
    local file mib
    rm -rf "${bundle:?}"/{bin,lib,fingerprint}
    mkdir -p "$bundle"/{bin,lib/strain}
    for file in bin/strain lib/strain/cudnn.so lib/kernel_times.so; do
        [[ ! -f $build/$file ]] || strip -o "$bundle/$file" "$build/$file"
    done
    bundled_libraries "$build/bin/strain" | sort -u | xargs cp --dereference --target-directory="$bundle/lib"
    empty_icu_tables
    mib=$(du --summarize --block-size=1M "$bundle" | cut -f1)
    ((mib <= MAX_BUNDLE_MIB)) || die "the bundle takes $mib MiB, but the limit is $MAX_BUNDLE_MIB"
    (fingerprint) >"$bundle/fingerprint"
    say "$bundle ($mib MiB) is ready; copy it to the GPU host with the checkout"
}

case $* in
--bundle)
    set_up
    compile -DSTRAIN_{URING,WERROR}=ON >&2 # These match ./dev build, so the two share the compiler cache.
    cmake --build "$build" --target kernel_times >&2
    collect_wheels >&2
    pack
    ;;
"" | --no-timing | --profile | --sanitize)
    find_python
    "$python" -c 'import torch; exit(not torch.cuda.is_available())' ||
        die "the torch of $python sees no GPU, so nothing was checked"
    if [[ ! -f $bundle/fingerprint || $(<"$bundle/fingerprint") != "$(fingerprint)" ]]; then
        say "$bundle is missing, or is for other sources or another torch; building it"
        compile -DSTRAIN_URING="$(pkg-config --exists liburing && echo ON || echo OFF)" >&2 ||
            die "cannot build here; run ./dev gpu-check --bundle on a development machine, and copy the result"
        pack
    fi
    exec "$python" -B "$root/tests/gpu/gpu_check.py" "$bundle" "$@"
    ;;
*) die "usage: ./dev gpu-check [--bundle | --no-timing | --profile | --sanitize]" ;;
esac
