#!/usr/bin/env bash
# ./dev test-slurm RELEASE [CTEST OPTIONS]. Runs the plugin's tests and a training run on that release of Slurm.
#
# 22.05 is the host's own Slurm. Each later release has its own Debian system in a folder of the cache, which needs
# root. The plugin is built inside that system. The trainer and Python are the host's, and run there as if in a
# container. Debian builds 26.05 without PMIx, so there the tests that need PMIx are skipped and two nodes train on
# stand-in GPUs.
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
source "$root/scripts/setup.sh"
source "$root/scripts/build.sh"
source "$root/scripts/debian.sh"

declare -A debian_suites=([24.11]=trixie [26.05]=forky)
packages=(catch2 ccache cmake g++ hostname hwloc-nox iproute2 libhwloc-dev libpmix-dev libslurm-dev mount munge
    nftables ninja-build pkgconf procps slurm-client slurmctld slurmd)
targets=(launch_test plugin_test portability_test watch_test usage_test restart_test)
release=$1
shift

require_release() {
    local found
    found=$(PATH=$PATH:/usr/sbin slurmd -V)
    [[ $found == *" $release."* ]] || die "expected Slurm $release, but this system has $found"
    say "testing on $found"
}

# run_tests BUILD [CTEST OPTIONS]
run_tests() {
    ctest --test-dir "$1" --output-on-failure --no-tests=error \
        --tests-regex '^(launch|plugin|portability|watch|usage|restart):' \
        "${@:2}" </dev/null
}

# Makes $system the root of this private mount namespace, and leaves the host's root at /host. chroot would not work,
# because the cluster's nodes are entered with nsenter, which goes to the namespace's root.
enter_system() {
    local folder builds
    builds=$system/builds/$(cksum <<<"$root" | cut -d' ' -f1) # Each checkout has its own build folder.
    mount --bind "$system" "$system"
    cd "$system"
    mkdir -p source host build "$builds"
    touch etc/hosts
    for folder in dev proc sys tmp; do mount --rbind "/$folder" "$folder"; done
    mount --bind -o ro "$root" source
    mount --bind "$builds" build
    pivot_root . host
}

# from_host FILE PROGRAM: writes a script that runs the host's program, but with the calling node's /dev/shm and
# /etc/hosts. The host's root moves to /, so that py-spy finds a program's libraries at the paths in its memory map.
from_host() {
    install -D /dev/stdin "$1" <<END
#!/bin/bash
exec unshare --mount sh -ec 'for path in /dev/shm /etc/hosts; do mount --bind \$path /host\$path; done
    [ -d "/host\$PWD" ] || cd /
    folder=\$PWD
    cd /host && mount --move /host /
    exec unshare --root=. --wd="\$folder" "\$@"' sh $(printf %q "$2") "\$@"
END
}

test_in_system() {
    require_release
    from_host /build/bin/strain "$root/build/bin/strain"
    [[ ! -e /host$root/build/tests/bin/strain_on_stand_in ]] ||
        from_host /build/tests/bin/strain_on_stand_in "$root/build/tests/bin/strain_on_stand_in"
    from_host /build/python/python "$python"
    from_host /build/python/python3 "$python"
    from_host /build/python/torchrun "$venv/bin/torchrun"
    from_host /build/python/py-spy "$venv/bin/py-spy"
    cmake -S /source -B /build -G Ninja -DSTRAIN_TRAINER=OFF -DSTRAIN_TESTS=ON -DSTRAIN_WERROR=ON \
        -DSTRAIN_PYTHON=/build/python/python -DCMAKE_CXX_COMPILER_LAUNCHER=ccache >&2
    cmake --build /build --parallel "${CMAKE_BUILD_PARALLEL_LEVEL:-$(nproc)}" --target "${targets[@]}" >&2
    run_tests /build "$@"
}

system=$cache/slurm-$release
if [[ $release == 22.05 ]]; then
    build "${targets[@]}"
    require_release
    run_tests "$root/build" "$@"
elif ((EUID != 0)); then
    say "running as root, to make and enter $system"
    exec sudo env XDG_CACHE_HOME="${cache%/*}" "$0" "$release" "$@"
else
    debian_folder "$system" "${debian_suites[$release]}" apt "$(dpkg --print-architecture)" "${packages[@]}"
    exec unshare --mount env -i PATH=/usr/sbin:/usr/bin HOME=/root \
        ${CMAKE_BUILD_PARALLEL_LEVEL:+"CMAKE_BUILD_PARALLEL_LEVEL=$CMAKE_BUILD_PARALLEL_LEVEL"} bash -euc "
        $(declare -p root system release python venv targets && declare -f)"'
        enter_system
        test_in_system "$@"' bash "$@"
fi
