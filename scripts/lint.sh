#!/usr/bin/env bash
# ./dev lint [--full]. Runs every check, and fails if any did.
set -euo pipefail

root=$(realpath "$(dirname "$0")/..")
source "$root/scripts/setup.sh"
source "$root/scripts/build.sh"

[[ $* == "" || $* == --full ]] || die "usage: ./dev lint [--full]"
cd "$root"
set_up
install_clang
build build.ninja # This brings compile_commands.json up to date.

failed=()

# check PATTERNS COMMAND...: runs the command on the project's files that match.
check() {
    local patterns file files=()
    read -ra patterns <<<"$1"
    shift
    while IFS= read -rd '' file; do
        [[ ! -f $file ]] || files+=("$file")
    done < <(git ls-files -z --cached --others --exclude-standard -- "${patterns[@]}")
    say "${1##*/}: ${#files[@]} files"
    ((${#files[@]} == 0)) || "$@" "${files[@]}" || failed+=("${1##*/}")
}

check '*.h *.c *.cpp *.cu *.cuh' clang-format --dry-run --Werror
check '*.sh *.sbatch dev .ci/run' shellcheck --external-sources
check '*.py' "$venv/bin/ruff" check --quiet
check '*.py' "$venv/bin/ruff" format --check --quiet
check '*.py :!tests' "$venv/bin/mypy" --cache-dir="$cache/mypy" --no-error-summary
check 'man/*.[1-8]' mandoc -Tlint -Wwarning
for script in layers manual; do
    say "scripts/$script.py"
    "$python" "scripts/$script.py" || failed+=("$script")
done
"$python" scripts/tidy.py --passes "$cache/tidy" "$@" || failed+=(clang-tidy)

((${#failed[@]} == 0)) || die "lint failed: ${failed[*]}"
say "lint passed"
