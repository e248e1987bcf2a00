#!/usr/bin/env bash
# ./dev test [--full] [CTEST OPTIONS]. The last line is always "N passed, N failed, N skipped".
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
source "$root/scripts/setup.sh"
source "$root/scripts/build.sh"

selection=(--label-exclude '^full$') options=()
for argument; do
    if [[ $argument == --full ]]; then selection=(); else options+=("$argument"); fi
done

# Prints the last line. If the run failed although no test did, as when the build fails, that counts as one failure.
summarize() {
    awk -v status=$? '
        /^ *[0-9]+\/[0-9]+ +Test +#[0-9]+: / {
            if (/ Passed +[0-9.]+ sec$/) passed++
            else if (/\*\*\*Skipped +[0-9.]+ sec$/) skipped++
            else failed++
        }
        END { printf "%d passed, %d failed, %d skipped\n", passed, failed ? failed : status != 0, skipped }' "$log"
    rm "$log"
}
log=$(mktemp)
trap summarize EXIT

build all
install_optional apptainer apptainer
install_optional weed seaweedfs
# Many tests spend their time waiting for Slurm or for a timeout, so one more than there are cores keeps those busy.
ctest --test-dir "$root/build" --parallel "$(($(nproc) + 1))" --output-on-failure --no-tests=error \
    "${selection[@]}" "${options[@]}" </dev/null | tee "$log"
