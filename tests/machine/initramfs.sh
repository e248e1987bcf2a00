#!/busybox sh
# shellcheck shell=dash
# This is the guest's first process. It mounts an in-memory overlay on the host's read-only files, and makes that the
# root.
set -e
/busybox mkdir -p /bin /host /memory /merged
/busybox --install -s /bin
read -r modules </modules/order
read -r checkout </checkout.txt
for module in $modules; do insmod "/modules/$module.ko"; done

options=trans=virtio,version=9p2000.L,msize=512000
mount -t 9p -o "$options,ro,cache=loose" root /host
mount -t tmpfs memory /memory
mkdir /memory/changes /memory/work
mount -t overlay -o lowerdir=/host,upperdir=/memory/changes,workdir=/memory/work root /merged
mount -t tmpfs run /merged/run
mkdir -p "/merged$checkout" /merged/run/exchange
mount -t 9p -o "$options,ro,cache=loose" checkout "/merged$checkout"
mount -t 9p -o "$options,ro,cache=loose" build "/merged$checkout/build"
mount -t 9p -o "$options" exchange /merged/run/exchange
cp /busybox /merged/run/busybox
exec switch_root /merged /bin/bash "$checkout/tests/machine/boot.sh"
