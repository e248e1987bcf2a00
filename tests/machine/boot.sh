#!/usr/bin/env bash
# This is the guest's process 1. It sets up the system, runs what scripts/machine.sh asked for, and powers off.
# shellcheck disable=SC2154 # the request sets checkout, folder, with_slurm and command
set -eu
# shellcheck source=/dev/null
source /run/exchange/request
export PATH=$checkout/build/bin:$checkout/build/tests/bin:$checkout/tests/machine:/usr/sbin:/usr/bin HOME=/root TMPDIR=/run/tmp SLURM_CONF=/run/slurm/slurm.conf
busybox=/run/busybox # a static program starts several times faster under emulation
trap '$busybox poweroff -f' EXIT

$busybox mount -t proc proc /proc
$busybox mount -t sysfs sysfs /sys
$busybox mount -t cgroup2 cgroup2 /sys/fs/cgroup
$busybox mount -t devtmpfs dev /dev
$busybox mkdir -m 1777 /dev/pts /dev/shm "$TMPDIR"
$busybox mount -t devpts devpts /dev/pts
$busybox ln -s /proc/self/fd /dev/fd

# Slurm cannot resolve any name on a host whose only address is 127.0.0.1.
$busybox hostname gpunode
$busybox ip address add 10.77.0.1/32 dev lo
$busybox ip link set lo up
$busybox rm -f /etc/hosts /etc/resolv.conf
printf '127.0.0.1 localhost\n10.77.0.1 gpunode\n' >/etc/hosts

exec <>/dev/ttyS1 >&0 2>&0
((${#command[@]} == 0)) || $busybox stty -onlcr -echo
cd "$folder" 2>/dev/null || cd "$checkout"
gpus.sh nvidia
[[ $with_slurm == 0 ]] || slurm.sh

status=0
if ((${#command[@]} == 0)); then
    $busybox setsid -c bash --norc || status=$?
else
    "${command[@]}" </dev/null || status=$?
fi
$busybox stty sane -onlcr # this waits for the output to drain
echo "$status" >/run/exchange/status
