# shellcheck shell=bash disable=SC2154
# This part of cluster.sh creates the hosts and their network. It reads that script's variables. A host is a set of
# namespaces that one sleeping process keeps alive.

holding() { [[ $(cat "/proc/$(pid_of "ns-$1")/comm" 2>/dev/null) == sleep ]]; }

settled() { holding "$1" || gone "ns-$1"; }

# on HOST: set $enter to the command prefix that runs a program on that host.
on() {
    enter=(env)
    [[ $mode == netns ]] || return 0
    local pid
    pid=$(pid_of "ns-$1") || die "host $1 is not running"
    enter=(nsenter --target "$pid" --net --uts --mount)
    [[ /proc/$pid/ns/user -ef /proc/self/ns/user ]] || enter+=(--user --preserve-credentials)
}

add_host() {
    # shellcheck disable=SC2016
    spawn "ns-$1" unshare --net --uts --mount sh -ec '
        hostname "$1"
        mount --bind "$2" /etc/hosts
        mount -t tmpfs shm /dev/shm # or two clusters, with equal hosts and job ids, would share MPI segments
        ip link set lo up
        exec $3 sleep infinity' sh "$1" "$state/hosts" "${no_caps[*]}"
    { wait_for 30 settled "$1" && holding "$1"; } || die "cannot create namespaces; try CLUSTER_MODE=loopback"
}

make_network() {
    local i
    {
        echo "127.0.0.1 localhost"
        echo "$SUBNET.254 login"
        for ((i = 1; i <= nodes; i++)); do echo "$SUBNET.$i host$i"; done
    } >"$state/hosts"
    add_host login
    on login
    "${enter[@]}" ip -batch - <<END
link add br0 type bridge
address add $SUBNET.254/24 dev br0
link set br0 up
END
    for ((i = 1; i <= nodes; i++)); do
        add_host "host$i"
        on login
        "${enter[@]}" ip -batch - <<END
link add port$i type veth peer name eth0 netns $(pid_of "ns-host$i")
link set port$i master br0 up
END
        on "host$i"
        "${enter[@]}" ip -batch - <<END
address add $SUBNET.$i/24 dev eth0
link set eth0 up
END
    done
}
