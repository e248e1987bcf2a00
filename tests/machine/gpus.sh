#!/usr/bin/env bash
# Usage: gpus.sh nvidia|amd
#
# This runs in the guest. It makes the four virtio display devices look like that vendor's GPUs, and writes
# /run/gres.conf for them. They keep the bus addresses, NUMA nodes and device numbers that the kernel gave them.
set -euo pipefail
[[ -e /run/exchange/request ]] || { echo "gpus.sh runs only in the emulated node: ./dev machine" >&2 && exit 1; }
busybox=/run/busybox

case $1 in
nvidia) echo 0x10de ;;
amd) echo 0x1002 ;;
*) echo "usage: gpus.sh nvidia|amd" >&2 && exit 2 ;;
esac >/run/vendor

$busybox mount -t tmpfs driver /proc/driver
$busybox rm -f /dev/nvidia*

# NVIDIA's driver does not number its files in bus order on every machine.
minors=(2 3 0 1)
index=0
for node in /sys/bus/pci/devices/*/drm/renderD*; do
    device=${node%/drm/*} file=/dev/dri/${node##*/} flags=amd_gpu_env
    $busybox mount -o bind /run/vendor "$device/vendor"
    if [[ $1 == nvidia ]]; then
        minor=${minors[index]} flags=nvidia_gpu_env
        file=/dev/nvidia$minor number=$(<"$node/dev")
        $busybox mknod -m 666 "$file" c "${number%:*}" "${number#*:}"
        $busybox mkdir -p "/proc/driver/nvidia/gpus/${device##*/}"
        printf 'GPU UUID: \t GPU-0000000%d-aaaa-bbbb-cccc-dddddddddddd\nDevice Minor: \t %d\nGPU Excluded:\t No\n' \
            "$index" "$minor" >"/proc/driver/nvidia/gpus/${device##*/}/information"
    fi
    first_core=$((4 * $(<"$device/numa_node")))
    echo "Name=gpu File=$file Cores=$first_core-$((first_core + 3)) Flags=$flags"
    index=$((index + 1))
done >/run/gres.conf
