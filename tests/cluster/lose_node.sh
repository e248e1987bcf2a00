#!/usr/bin/env bash
# Takes a node of a private cluster away, for good.
#
#   lose_node.sh STATE NODE crash    kills its processes, so that its connections are reset
#   lose_node.sh STATE NODE power    first cuts its link, so that nothing is heard from it again; this takes root
#   lose_node.sh STATE NODE freeze   stops its processes, while its kernel still answers
set -euo pipefail
PATH=$PATH:/usr/sbin:/sbin
state=$1 host=host${2#n} how=$3
# shellcheck source=tests/cluster/processes.sh
source "${0%/*}/processes.sh"
holder=$(pid_of "ns-$host")

[[ $how != power ]] || "${0%/*}/cluster.sh" on "$state" "$host" ip link set eth0 down
victims=()
for process in /proc/[0-9]*; do
    if [[ $process != "/proc/$holder" && $process/ns/net -ef /proc/$holder/ns/net ]]; then
        victims+=("${process##*/}")
    fi
done
# All are stopped first, so that none of them can report the death of another.
kill -STOP "${victims[@]}" 2>/dev/null || true
[[ $how == freeze ]] || kill -KILL "${victims[@]}" 2>/dev/null || true
