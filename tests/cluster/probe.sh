#!/bin/sh
# A task that writes its variables, CPUs and memory policy into a new file in the folder $1. With a number as $2, it
# then waits until the folder holds that many files, so that the tasks of several jobs exist at once.
PATH=/usr/bin:/bin
part=$(mktemp "$1/.XXXXXX")
{
    tr '\0' '\n' </proc/$$/environ
    sed -n 's/^Cpus_allowed_list:\t/cpus=/p' /proc/$$/status
    sed -n '1s/^[^ ]* \([^ ]*\).*/memory=\1/p' /proc/$$/numa_maps 2>/dev/null
} >"$part"
mv "$part" "$1/task${part##*/}"
while [ "$(find "$1" -name 'task*' | wc -l)" -lt "${2:-0}" ]; do sleep 0.05; done
