# shellcheck shell=bash disable=SC2154
# This part of cluster.sh starts and stops the daemons. It reads that script's variables. Each process is recorded as
# "pid start-time", so a recycled pid is never signalled.

start_time() {
    local stat fields
    stat=$(cat "/proc/$1/stat" 2>/dev/null) || return 1
    read -ra fields <<<"${stat##*) }"
    [[ ${fields[0]} != Z ]] && echo "${fields[19]}"
}

pid_of() {
    local pid born
    [[ -f $state/pids/$1 ]] && read -r pid born <"$state/pids/$1" &&
        [[ -n $born && $(start_time "$pid") == "$born" ]] && echo "$pid"
}

gone() { ! pid_of "$1" >/dev/null; }

# spawn NAME COMMAND...: COMMAND must start the daemon with exec, so that the pid stays the same.
spawn() {
    local name=$1
    shift
    (cd "$state" && exec setsid "$@") </dev/null >"$state/log/$name.out" 2>&1 &
    echo "$! $(start_time $!)" >"$state/pids/$name"
    disown
}

# stop PATTERN: end the recorded processes whose names match.
stop() {
    local file pid
    for file in "$state"/pids/$1; do
        if pid=$(pid_of "${file##*/}"); then kill "$pid" 2>/dev/null || true; fi
    done
    for file in "$state"/pids/$1; do
        if ! wait_for 5 gone "${file##*/}" && pid=$(pid_of "${file##*/}"); then
            kill -KILL "$pid" 2>/dev/null || true
        fi
        rm -f "$file"
    done
}
