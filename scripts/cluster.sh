# shellcheck shell=bash
# A private Slurm whose two nodes share out this machine's cores. To be sourced after setup.sh.

cluster() { "${root:?}/tests/cluster/cluster.sh" "$@"; }

# start_cluster STATE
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

# cluster_exports STATE: shell code after which srun and sbatch reach that cluster, and jobs find strain.
cluster_exports() {
    cluster env "$1"
    # shellcheck disable=SC2016
    printf 'export PATH=%q:"$PATH"\n' "$root/build/bin"
}
