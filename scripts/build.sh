# shellcheck shell=bash
# Defines the functions that configure and build $root/build. Source it after setup.sh.

# Prints the ccache launcher as a CMake list. ccache sees paths relative to the checkout, so all checkouts share the
# cache.
compiler_cache() { echo "env;CCACHE_DIR=${cache:?}/ccache;CCACHE_BASEDIR=${root:?};CCACHE_NOHASHDIR=1;ccache"; }

configure() {
    set_up
    local ccache
    ccache=$(compiler_cache)
    local options=(-S "$root" -B "$root/build" -G Ninja -DSTRAIN_TESTS=ON -DSTRAIN_WERROR=ON
        "-DSTRAIN_PYTHON=${python:?}" "-DCMAKE_CXX_COMPILER_LAUNCHER=$ccache" "-DCMAKE_CUDA_COMPILER_LAUNCHER=$ccache")
    # CMake remembers what it found, so start afresh when the CUDA toolkit has come or gone.
    local wanted stamp=$root/build/dev-options.txt
    wanted="${options[*]} $(PATH=${CUDA_HOME:+$CUDA_HOME/bin:}$PATH nvcc --version 2>/dev/null || true)"
    if [[ ! -f $stamp || $(<"$stamp") != "$wanted" ]]; then
        cmake --fresh "${options[@]}" >&2
        echo "$wanted" >"$stamp"
    fi
}

# build TARGET...: configures the build folder if that is needed, and builds the targets.
build() {
    configure
    cmake --build "$root/build" --parallel "$(nproc)" --target "$@" >&2
}

build_product() { build strain strainctl spank_strain; }
