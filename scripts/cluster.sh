# shellcheck shell=bash
# Defines the functions for a private Slurm whose two nodes divide this machine's cores. Source it after setup.sh.

cluster() { "${root:?}/tests/cluster/cluster.sh" "$@"; }

# start_cluster STATE: starts the cluster, which keeps its files in the folder STATE.
start_cluster() {
    local namespaces=(--net --uts --mount)
    ((EUID == 0)) || namespaces+=(--map-current-user)
    if [[ -z ${CLUSTER_MODE:-} ]] && ! unshare "${namespaces[@]}" true 2>/dev/null; then
        say "namespaces are not allowed here, so the nodes will share this machine's name and address"
        local -x CLUSTER_MODE=loopback
    fi
    CLUSTER_GPUS=${CLUSTER_GPUS:-0} CLUSTER_PIN=${CLUSTER_PIN:-1} \
        cluster up "$1" 2 "required $root/build/lib/spank_strain.so"
}

# cluster_exports STATE: prints shell code that points srun and sbatch at that cluster and puts strain on the PATH.
cluster_exports() {
    cluster env "$1"
    # shellcheck disable=SC2016
    printf 'export PATH=%q:"$PATH"\n' "$root/build/bin"
}
