#!/usr/bin/env bash
# ./dev cluster up|down
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
source "$root/scripts/setup.sh"
source "$root/scripts/build.sh"
source "$root/scripts/cluster.sh"

# The folder holds Unix sockets, so its path must be short, which the cache's may not be.
state=/tmp/strain-cluster-$UID
mkdir -p "$state"
[[ -O $state && ! -L $state ]] || die "$state belongs to someone else"

case $* in
up)
    build_product
    start_cluster "$state"
    cluster_exports "$state" >"$state/env"
    cat <<END
Try it from any shell:

    source $state/env
    sinfo
    srun -N2 --deepspeed --deepspeed-map printenv RANK

The nodes have a network of their own: fetch a model by running strain on it here first.
Stop the cluster with ./dev cluster down.
END
    ;;
down) cluster down "$state" ;;
*) die "usage: ./dev cluster up|down" ;;
esac
