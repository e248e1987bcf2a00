#!/usr/bin/env bash
# ./dev machine [COMMAND...]. Boots the emulated GPU node, runs the command or a shell there as root, and exits with
# its status. The guest sees this host's files, forgets whatever it writes, and has no network but its loopback.
#
#   MACHINE_ROOT=FOLDER   the guest's root, such as a Debian with another Slurm release (default: this host's)
#   MACHINE_BUILD=FOLDER  what the guest sees as the checkout's build/, such as a build for that release
#   MACHINE_SLURM=0       do not start Slurm; tests/machine/slurm.sh does that later, with other settings
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
source "$root/scripts/setup.sh"

# The kernel modules are listed in the order of their dependencies. 9p shares the host's files, and virtio-gpu drives
# the devices that stand in for GPUs.
modules=(virtio_ring virtio virtio_pci_legacy_dev virtio_pci_modern_dev virtio_pci netfs fscache 9pnet 9pnet_virtio 9p
    overlay drm drm_kms_helper drm_shmem_helper virtio_dma_buf virtio-gpu)
kernel=$cache/machine-kernel

# Unpacks Debian's kernel into the cache. apt gets private package lists here, so that it does not need root.
fetch_kernel() {
    [[ ! -f $kernel/modules/order || $(<"$kernel/modules/order") != "${modules[*]}" ]] || return 0
    say "unpacking Debian's kernel into $kernel (70 MB to download)"
    rm -rf "$kernel"
    mkdir -p "$kernel/modules" "$work"/apt/{lists/partial,files}
    local package name patterns=('./boot/vmlinuz-*')
    local apt=(-o "Dir::State::Lists=$work/apt/lists" -o "Dir::Cache=$work/apt" -o "APT::Sandbox::User=$(id -un)")
    apt-get -qq "${apt[@]}" update >&2
    package=$(apt-cache "${apt[@]}" depends linux-image-amd64 | sed -n 's/^ *Depends: //p')
    env --chdir="$work/apt" apt-get -qq "${apt[@]}" download "$package" >&2
    for name in "${modules[@]}"; do patterns+=("*/$name.ko"); done
    dpkg-deb --fsys-tarfile "$work"/apt/*.deb |
        tar --extract --directory="$work/apt/files" --transform='s,.*/,,' --wildcards "${patterns[@]}"
    mv "$work"/apt/files/vmlinuz-* "$kernel/vmlinuz"
    mv "$work"/apt/files/*.ko "$kernel/modules"
    echo "${modules[*]}" >"$kernel/modules/order"
}

make_initramfs() {
    mkdir "$work/initramfs"
    cp -r /bin/busybox "$kernel/modules" "$work/initramfs"
    cp "$root/tests/machine/initramfs.sh" "$work/initramfs/init"
    echo "$root" >"$work/initramfs/checkout.txt"
    (cd "$work/initramfs" && find . | busybox cpio -o -H newc 2>/dev/null) >"$work/initramfs.cpio"
}

# share TAG FOLDER [OPTION]: makes a folder of the host available to the guest under that 9p tag.
share() {
    qemu+=(-fsdev "local,id=$1,path=${2//,/,,},security_model=none,multidevs=remap${3:+,$3}"
        -device "virtio-9p-pci,bus=pcie.0,fsdev=$1,mount_tag=$1")
}

# Adds two sockets. Each is a NUMA node with two GPUs and four cores of two threads. As on many real machines, the GPUs'
# bus order is not the order of the sockets.
add_hardware() {
    local node gpu bus
    # Emulating a newer CPU takes longer, since the kernel then copies memory byte by byte.
    qemu+=(-machine q35 -accel "tcg,thread=single" -cpu Nehalem -m 4G -smp "sockets=2,cores=4,threads=2")
    for node in 0 1; do
        bus=$((0xc0 - 0x80 * node))
        qemu+=(-object "memory-backend-ram,id=memory$node,size=2G" -numa "node,nodeid=$node,memdev=memory$node"
            -numa "cpu,node-id=$node,socket-id=$node" -device "pxb-pcie,id=bridge$node,bus=pcie.0,bus_nr=$bus,numa_node=$node")
        for gpu in 0 1; do
            qemu+=(-device "pcie-root-port,id=port$node$gpu,bus=bridge$node,chassis=$node,slot=$gpu,hotplug=off"
                -device "virtio-gpu-pci,bus=port$node$gpu")
        done
    done
}

if [[ $(uname -m) != x86_64 ]] || ! command -v apt-get >/dev/null; then
    say "the emulated node runs this host's programs on Debian's x86-64 kernel, so it needs Debian on x86-64"
    exit 77 # CTest counts this status as skipped.
fi

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$cache" "$work/exchange"
{
    flock 9
    install_packages busybox-static qemu-system-x86
    fetch_kernel
} 9>"$cache/machine.lock"
make_initramfs

{
    printf 'checkout=%q folder=%q with_slurm=%q\n' "$root" "$PWD" "${MACHINE_SLURM:-1}"
    echo "command=(${*@Q})"
} >"$work/exchange/request"

# On a busy host the kernel's timer check fails, and its calibration of the TSC can make the guest's clock run many times
# too fast. So the kernel is told the rate. The guest reads the host's TSC, whose MHz are half of the host's BogoMIPS.
tsc_khz=$(awk '$1 == "bogomips" { printf "%d", $3 * 500; exit }' /proc/cpuinfo)
kernel_options=(console=ttyS0 quiet panic=-1 no_timer_check "tsc_early_khz=$tsc_khz")

# These only make emulation faster.
kernel_options+=(cryptomgr.notests init_on_alloc=0 mitigations=off nokaslr nowatchdog pcie_ports=compat rodata=off tsc=reliable)

# The first serial port takes the kernel's messages, and the second is the command's terminal. In an interactive shell,
# Ctrl-C goes to the guest.
qemu=(qemu-system-x86_64 -nodefaults -no-user-config -display none -nic none -no-reboot
    -kernel "$kernel/vmlinuz" -initrd "$work/initramfs.cpio"
    -append "${kernel_options[*]}"
    -serial "file:$work/boot.log" -chardev "stdio,id=terminal,signal=$( (($#)) && echo on || echo off)" -serial chardev:terminal)
add_hardware
share root "${MACHINE_ROOT:-/}" readonly=on
share checkout "$root" readonly=on
mkdir -p "$root/build"
share build "${MACHINE_BUILD:-$root/build}" readonly=on
share exchange "$work/exchange"
setpriv --pdeathsig KILL "${qemu[@]}"

if [[ ! -s $work/exchange/status ]]; then
    tail -n 40 "$work/boot.log" >&2
    die "the emulated node stopped before the command had ended; its last messages are above"
fi
exit "$(<"$work/exchange/status")"
