# shellcheck shell=bash disable=SC2034,SC2154
# This part of cluster.sh writes Slurm's configuration and the wrappers for its clients. It shares that script's
# variables.

# Sets $shares to each node's CPU list. The nodes get equal runs of the whole cores that we may use, and share cores
# only if there are more nodes than cores.
divide_cores() {
    local i cpu core socket run all=()
    local -A threads=()
    while IFS=, read -r socket core cpu; do
        taskset -c "$cpu" true 2>/dev/null || continue
        [[ -v threads[$socket.$core] ]] || all+=("$socket.$core")
        threads[$socket.$core]+=,$cpu
    done < <(lscpu -p=SOCKET,CORE,CPU | grep -v '^#' | sort -t, -k1,1n -k2,2n)
    share_cores=$((${#all[@]} > nodes ? ${#all[@]} / nodes : 1))
    for ((i = 1; i <= nodes; i++)); do
        run=
        for core in "${all[@]:(i - 1) * share_cores % ${#all[@]}:share_cores}"; do
            run+=${threads[$core]}
        done
        shares[i]=${run#,}
    done
}

# Slurm sets CUDA_VISIBLE_DEVICES only for real device nodes, but it follows links.
write_gpus() {
    local i first devices=(null zero full urandom)
    echo AutoDetect=off
    for ((i = 0; i < gpus; i++)); do
        ln -s "/dev/${devices[i % 4]}" "$state/dev/nvidia$i"
        first=$((i * sockets / gpus))
        first=$((first * cores))
        echo "Name=gpu File=$state/dev/nvidia$i Cores=$first-$((first + cores - 1))"
    done
}

write_config() {
    local i line user controller where gres=
    local port=${CLUSTER_PORT:-26800} cpus=${CLUSTER_CPUS:-${share_cores:-8}} gpus=${CLUSTER_GPUS:-4}
    local sockets=$((cpus >= 4 && cpus % 2 == 0 ? 2 : 1))
    local cores=$((cpus / sockets))
    ((gpus == 0)) || gres=Gres=gpu:$gpus
    user=$(id -un)
    controller="login($SUBNET.254)"
    [[ $mode == netns ]] || controller="$(hostname -s)(127.0.0.1)"
    {
        while read -r line; do
            grep -qi "^${line%%=*}=" <<<"${CLUSTER_CONF:-}" || echo "$line"
        done <<END
ClusterName=test
SlurmctldHost=$controller
SlurmctldPort=$port
SlurmUser=$user
SlurmdUser=$user
AuthType=auth/munge
CredType=cred/munge
AuthInfo=socket=$state/munge/socket,cred_expire=10
StateSaveLocation=$state/spool/controller
SlurmdSpoolDir=$state/spool/%n
TmpFS=$state/tmp/%n
SlurmctldPidFile=$state/spool/controller.pid
SlurmdPidFile=$state/spool/%n.pid
SlurmctldLogFile=$state/log/controller.log
SlurmdLogFile=$state/log/%n.log
PlugStackConfig=$state/plugstack.conf
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
JobAcctGatherType=jobacct_gather/none
SelectType=select/cons_tres
SelectTypeParameters=CR_Core
SchedulerParameters=batch_sched_delay=0,sched_min_interval=0,sched_interval=1
SlurmdParameters=config_overrides
GresTypes=gpu
MpiDefault=none
MpiParams=ports=$((port + 300))-$((port + 499))
MailProg=/bin/true
ReturnToService=2
KillWait=2
END
        [[ $mode == netns ]] || echo "CommunicationParameters=NoCtldInAddrAny,NoInAddrAny"
        sed '/=$/d; /^PartitionName=/d' <<<"${CLUSTER_CONF:-}"
        for ((i = 1; i <= nodes; i++)); do
            where="NodeHostname=host$i NodeAddr=$SUBNET.$i"
            [[ $mode == netns ]] || where="NodeHostname=localhost NodeAddr=127.0.0.1"
            echo "NodeName=n$i $where Port=$((port + i)) Sockets=$sockets CoresPerSocket=$cores" \
                "ThreadsPerCore=1 RealMemory=4096 $gres"
            mkdir -p "$state/spool/n$i" "$state/tmp/n$i"
        done
        grep '^PartitionName=' <<<"${CLUSTER_CONF:-}" ||
            echo "PartitionName=main Nodes=ALL Default=YES MaxTime=INFINITE State=UP"
    } >"$SLURM_CONF"
    write_gpus >"$state/gres.conf"
    echo "$plugstack" >"$state/plugstack.conf"
}

# Writes a wrapper for each Slurm client into STATE/bin. The wrapper first joins the login host's namespaces, unless the
# caller is already on one of the cluster's hosts.
write_clients() {
    local name real
    on login
    for name in "${CLIENTS[@]}"; do
        real=$(command -v "$name") || continue
        {
            echo '#!/bin/bash'
            printf 'export SLURM_CONF=%q\n' "$SLURM_CONF"
            [[ $mode != netns ]] ||
                printf '[ /etc/hosts -ef %q ] || exec %q run %q %q "$@"\n' \
                    "$state/hosts" "$self" "$state" "$real"
            printf 'exec %q "$@"\n' "$real"
        } >"$state/bin/$name"
        chmod +x "$state/bin/$name"
    done
}

# Removes every cluster's wrappers from PATH, since another cluster's wrappers would send our commands to that cluster.
forget_stand_ins() {
    local dir dirs kept=
    IFS=: read -ra dirs <<<"$PATH"
    for dir in "${dirs[@]}"; do
        [[ -f $dir/../$MARKER ]] || kept+=${kept:+:}$dir
    done
    PATH=$kept
}
