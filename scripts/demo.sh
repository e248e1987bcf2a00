#!/usr/bin/env bash
# ./dev demo: runs sbatch/summarize.sbatch on a private Slurm. Its files stay in build/demo.
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
source "$root/scripts/setup.sh"
source "$root/scripts/cluster.sh"

readonly MODEL=google-t5/t5-small STEPS=80 SOURCE_LENGTH=192 EXAMPLES=5
work=$root/build/demo

heading() { printf '\n== %s\n' "$*"; }

# held_out FIELD: prints that field of each held-out record that the demo shows, one per line.
held_out() {
    head -n $EXAMPLES validation.jsonl |
        "$python" -c 'import json, sys; [print(json.loads(line)[sys.argv[1]]) for line in sys.stdin]' "$1"
}

summarize_with() {
    held_out text | "$root/build/bin/strain" generate --model_name_or_path "$1" --use_cpu \
        --source_prefix 'summarize: ' --max_source_length $SOURCE_LENGTH --max_new_tokens 32
}

# Submits the job and shows its output until it ends.
run_job() {
    local job
    job=$(sbatch --parsable --output=job.log "$root/sbatch/summarize.sbatch" --use_cpu \
        --max_steps $STEPS --max_source_length $SOURCE_LENGTH)
    touch job.log
    while [[ -n $(squeue --noheader --jobs="$job") ]]; do sleep 1; done &
    watcher=$!
    tail --lines=+1 --follow --pid=$watcher job.log
    watcher=
    [[ $(squeue --noheader --states=all --jobs="$job" --format=%T) == COMPLETED ]] || die "the job failed"
}

stop_cluster() {
    trap '' INT TERM HUP # A second Ctrl-C must not leave daemons behind.
    [[ -z ${watcher:-} ]] || kill "$watcher" 2>/dev/null || true
    cluster down "$state"
    rm -rf "$state"
    say "the cluster has stopped"
}

rm -rf "$work"
mkdir -p "$work"
cd "$work"
cp "$root/sbatch/ds.json" .

heading "Data: this machine's package descriptions, each with its synopsis as the summary"
"$python" "$root/bench/package_descriptions.py" .

# This also downloads the model into the cache. The nodes need it there, because they cannot reach the hub.
heading "Summaries of held-out packages by $MODEL"
summarize_with $MODEL | tee before.txt

heading "A private Slurm with the plugin loaded"
state=$(mktemp -d /tmp/strain-demo-XXXXXX)
trap stop_cluster EXIT
start_cluster "$state"
eval "$(cluster_exports "$state")"
sinfo --Node --format='%.6N %.10n %.5c %.6T'

heading "sbatch sbatch/summarize.sbatch: bf16, ZeRO-2, optimizer offloaded, $STEPS steps"
HF_HUB_OFFLINE=1 run_job

heading "The same held-out packages, before and after"
summarize_with summarizer >after.txt
paste -d '\n' <(held_out text | sed -E 's/^(.{100}).+/\1.../; s/^/text:     /') \
    <(held_out summary | sed 's/^/synopsis: /') <(sed 's/^/before:   /' before.txt) \
    <(sed 's/^/after:    /' after.txt) /dev/null
echo "The model, in Hugging Face's format, and its metrics.jsonl are in $work/summarizer"
