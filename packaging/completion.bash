# shellcheck shell=bash
# Completes the commands and flags of strain and strainctl, which it reads from their --help.

# _strain_flags PROGRAM COMMAND prints a line for each flag, followed by its choices as a|b|c if the help lists them.
_strain_flags() {
    if [[ ${1##*/} == strainctl ]]; then
        # strainctl has one help page for all commands. Each command's flags come first, and its description is indented
        # further.
        "$1" --help | awk -v command="$2" '/^  [a-z]/ { ours = $1 == command } ours && !/^        /' |
            grep -oE -- '--[a-z-]+( [a-z|]+|=|]| |$)' | tr -d '=]'
    else
        "$1" "$2" --help | sed -nE '/^  --/ {
            / FILE| FOLDER/!s/^  ([^ ]+).*( |:|[A-Z][a-z ]*,) (([a-z0-9_]+, )*[a-z0-9_]+ or [a-z0-9_]+)(;.*| [[(].*)?$/\1 \3/
            s/^  ([^ ]+).*/\1/
            s/, | or /|/g
            p
        }'
    fi 2>/dev/null
}

_strain() {
    local program=${1/#\~/$HOME} word=$2 previous=$3 words='' flag value
    if ((COMP_CWORD == 1)); then
        words="--help --version $("$program" --help 2>/dev/null | awk '/^Examples/ { exit } /^  [a-z]/ { print $1 }')"
    else
        # Bash splits --flag=value into three words.
        [[ $previous != = ]] || previous=${COMP_WORDS[COMP_CWORD - 2]}
        [[ $word != = ]] || word=
        while read -r flag value; do
            if [[ $word == -* ]]; then
                words+=" $flag"
            elif [[ $flag == "$previous" && $value =~ ^[a-z0-9_]+(\|[a-z0-9_]+)+$ ]]; then
                words=${value//|/ }
            fi
        done < <(_strain_flags "$program" "${COMP_WORDS[1]}")
    fi
    mapfile -t COMPREPLY < <(compgen -W "$words" -- "$word")
}

complete -o default -F _strain strain strainctl
