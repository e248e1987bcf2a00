#!/usr/bin/env bash
# ./dev fuzz [--seconds N] [READER...]. Fuzzes each reader under ASan and UBSan, one reader per core.
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
source "$root/scripts/setup.sh"
source "$root/scripts/build.sh"

seconds=600 folder=$root/build/fuzz
if [[ ${1:-} == --seconds ]]; then
    [[ ${2:-} =~ ^[1-9][0-9]*$ ]] || die "--seconds takes a whole number above 0"
    seconds=$2
    shift 2
fi

set_up
install_clang
"$python" "$root/tests/fuzz/seeds.py" "$folder/corpus"
mapfile -t known < <(ls "$folder/corpus")
for reader; do
    [[ " ${known[*]} " == *" $reader "* ]] || die "there is no reader \"$reader\"; there are: ${known[*]}"
done
(($#)) || set -- "${known[@]}"

flags=(-O1 -g1 -D_GLIBCXX_ASSERTIONS -Wno-deprecated-declarations -fno-sanitize-recover=all
    '-fsanitize=fuzzer-no-link,address,undefined')
cmake -S "$root" -B "$folder" -G Ninja --log-level=WARNING -DSTRAIN_TESTS=ON "-DSTRAIN_PYTHON=$python" \
    -DSTRAIN_{CUDA,CURL,MPI,PARQUET,PMIX}=OFF -DCMAKE_BUILD_TYPE=None "-DCMAKE_CXX_FLAGS=${flags[*]}" \
    -DCMAKE_CXX_COMPILER=clang++-22 "-DCMAKE_CXX_COMPILER_LAUNCHER=$(compiler_cache)"
cmake --build "$folder" --parallel "$(nproc)" --target fuzzer

# fuzz READER: the inputs that a run discovers stay in the corpus, and the next run starts from them.
fuzz() {
    local log=$folder/$1.log
    if STRAIN_FUZZ_READER=$1 TMPDIR=/dev/shm "$folder/tests/bin/fuzzer" -max_total_time="$seconds" -max_len=8192 \
        -timeout=10 -rss_limit_mb=2048 -artifact_prefix="$folder/$1-" "$folder/corpus/$1" >"$log" 2>&1; then
        echo "$1: no fault. $(tail -n 1 "$log")"
    else
        echo "$1: a fault; see $log"
        return 1
    fi
}
export -f fuzz
export folder seconds
printf '%s\n' "$@" | xargs --max-procs="$(nproc)" -I{} bash -c 'fuzz {}'
