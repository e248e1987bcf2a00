#!/usr/bin/env bash
# ./dev test-slurm24 [CTEST OPTIONS]. Builds the plugin against Debian 13's Slurm 24.11 and PMIx 5, in a folder of
# that system under the cache, and runs its tests there. Needs root, for debootstrap and chroot.
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
source "$root/scripts/setup.sh"
system=${STRAIN_DEBIAN13:-$cache/debian13}
packages=(catch2 cmake g++ hostname hwloc-nox iproute2 libhwloc-dev libpmix-dev libslurm-dev munge ninja-build pkgconf
    slurm-client slurmctld slurmd)

if ((EUID != 0)); then
    say "running as root, to make and enter $system"
    exec sudo env STRAIN_DEBIAN13="$system" "$0" "$@"
fi

if [[ ! -f $system/packages || $(<"$system/packages") != "${packages[*]}" ]]; then
    # shellcheck disable=SC2016
    mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
    [[ -n $mirror ]] || die "apt knows no Debian mirror here; run apt-get update"
    say "installing Debian 13 with Slurm into $system (about 1 GB)"
    command -v debootstrap >/dev/null || {
        say "installing the Debian package debootstrap"
        apt-get -qq install --yes --no-install-recommends debootstrap >&2
    }
    [[ -x $system/usr/bin/apt-get ]] || debootstrap --variant=minbase trixie "$system" "$mirror" >&2
    printf '#!/bin/sh\nexit 101\n' | install /dev/stdin "$system/usr/sbin/policy-rc.d" # start no daemons
    chroot "$system" env DEBIAN_FRONTEND=noninteractive \
        apt-get -qq install --yes --no-install-recommends "${packages[@]}" >&2
    echo "${packages[*]}" >"$system/packages"
fi

# The mounts are private and end with the tests. The cluster's hosts are entered with nsenter, which goes to the
# namespace's root, so that must be the folder: hence pivot_root, not chroot.
# shellcheck disable=SC2016
exec unshare --mount bash -ec '
    system=$1 source=$2
    shift 2
    mount --bind "$system" "$system"
    cd "$system"
    mkdir -p source host
    touch etc/hosts
    for folder in dev proc sys; do mount --rbind "/$folder" "$folder"; done
    mount --bind -o ro "$source" source
    pivot_root . host
    umount --lazy /host
    exec env -i PATH=/usr/sbin:/usr/bin bash -ec "
        cmake -S /source -B /build -G Ninja -DSTRAIN_TRAINER=OFF -DSTRAIN_TESTS=ON -DSTRAIN_WERROR=ON
        cmake --build /build --parallel $(nproc)
        slurmd -V
        ctest --test-dir /build --output-on-failure \"\$@\"" bash "$@"' bash "$system" "$root" "$@"
