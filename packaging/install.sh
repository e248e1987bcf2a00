#!/usr/bin/env bash
# Usage: packaging/install.sh [--cuda VERSION|none] PREFIX
#
# Installs strain, strainctl and py-spy to PREFIX/bin, with no root. The compiler and every library come from
# conda-forge, through micromamba, mamba or conda, and stay in PREFIX/lib/strain/conda.
# CUDA is 12.9 unless you name another.
# The programs are for this host's processor, x86_64 or aarch64. If the nodes have another, run this on a node.
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
die() {
    echo "install.sh: $*" >&2
    exit 1
}

cuda=12.9 torch_releases='>=2.10,<2.12'
if [[ ${1:-} == --cuda ]]; then
    [[ ${2:-} =~ ^(none|[0-9]+\.[0-9]+)$ ]] || die "--cuda takes a version such as 13.0, or none"
    cuda=$2
    shift 2
fi
if (($# != 1)) || [[ $1 == -* ]]; then
    sed -n '2,/^set /s/^# \{0,1\}//p' "$0" >&2
    exit 2
fi
prefix=$(realpath --canonicalize-missing "$1")
[[ $prefix =~ ^[[:alnum:]/._+@-]+$ ]] || die "conda's compilers do not work under \"$prefix\"; choose a plainer path"
environment=$prefix/lib/strain/conda
processor=$(uname --machine)
# Hosts with different processors may share a home folder. Conda's compiler has a folder named after its processor,
# which shows what an existing installation was built for.
for compiler in "$environment"/*-conda-linux-gnu; do
    [[ ! -d $compiler || ${compiler##*/} == "$processor"-* ]] ||
        die "$prefix holds a strain for another processor than this host's $processor; choose another folder"
done
conda=$(type -P micromamba mamba conda | head -n 1) || true
[[ -n $conda ]] || die "there is no micromamba, mamba or conda on the PATH. Load or install one; none needs root."

mapfile -t packages < <(grep -v '^#' "$root/packaging/conda.txt")
if [[ $cuda == none ]]; then
    packages+=("libtorch $torch_releases cpu*")
    gpu=OFF
else
    packages+=("libtorch $torch_releases cuda*" "cuda-version=$cuda" cuda-nvcc cuda-cudart-dev nccl)
    export CONDA_OVERRIDE_CUDA=$cuda # a login node has no driver
    gpu=ON
fi
mkdir -p "$prefix/lib/strain"
cd "$prefix" # micromamba fails in a folder that the user cannot enter, as after su
"$conda" create --quiet --yes --prefix "$environment" --override-channels --channel conda-forge "${packages[@]}"

build=$(mktemp --directory)
trap 'rm -r "$build"' EXIT
jobs=$(($(nproc) < 8 ? $(nproc) : 8))

# The environment is cleared so that loaded modules cannot affect the build. The activation scripts then select conda's
# compilers and their flags.
# shellcheck disable=SC2016
env -i HOME="$build" TMPDIR="$build" PATH="$environment/bin:/usr/bin:/bin" CONDA_PREFIX="$environment" bash -c '
    for script in "$CONDA_PREFIX"/etc/conda/activate.d/*.sh; do source "$script"; done
    build=$1 jobs=$2
    cmake -B "$build" -G Ninja "${@:3}" && cmake --build "$build" --parallel "$jobs" && cmake --install "$build"
' build "$build" "${CMAKE_BUILD_PARALLEL_LEVEL:-$jobs}" -S "$root" -DSTRAIN_CUDA=$gpu -DSTRAIN_PARQUET=ON \
    -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib -DCMAKE_INSTALL_RPATH="$environment/lib" \
    -DCMAKE_PREFIX_PATH="$environment" -DLibTorch_ROOT="$environment" -DCMAKE_IGNORE_PREFIX_PATH='/;/usr;/usr/local'

[[ -e $prefix/bin/py-spy ]] || ln --symbolic --force --relative "$environment/bin/py-spy" "$prefix/bin/py-spy"

echo "Installed for $processor hosts. Add $prefix/bin to your PATH."
