#!/bin/sh
# This script is installed as `strain`. It finds LibTorch and then execs the trainer. It uses shell built-ins where it
# can, so that it starts quickly. Install.cmake fills in the names between at signs.

strain_linked_folders='@linked_folders@'

# Prints the folders that may hold LibTorch's lib/ and include/, with the most likely first.
candidates() {
    if [ -n "${STRAIN_LIBTORCH:-}" ]; then
        printf '%s\n' "$STRAIN_LIBTORCH" "$STRAIN_LIBTORCH"/lib/python3*/site-packages/torch
        return
    fi
    printf '%s\n' '@built_with@' # as built
    for folder in $PATH; do printf '%s\n' "${folder%/bin}"/lib/python3*/site-packages/torch; done
    for folder in ${LD_LIBRARY_PATH:-}; do printf '%s\n' "$folder/.."; done
}

# Python runs in the root folder, so that it cannot import anything from the current one.
ask_python() {
    [ -z "${STRAIN_LIBTORCH:-}" ] && cd / &&
        python3 -c 'import importlib.util as u; print(u.find_spec("torch").submodule_search_locations[0])' 2>/dev/null
}

# read_release TORCH: sets $release.
read_release() {
    release='an older release'
    [ -r "$1/include/torch/headeronly/version.h" ] || return 0
    while IFS=' ' read -r _ name number; do
        case $name in
        TORCH_VERSION_MAJOR) release=$number ;;
        TORCH_VERSION_MINOR) release=$release.$number && return ;;
        esac
    done <"$1/include/torch/headeronly/version.h"
}

# Sets $other_path, the part of the library path that follows LibTorch's folders. A folder of LD_LIBRARY_PATH that has
# its own copy of one of the trainer's libraries goes after the folders that the trainer was linked with. Any other
# folder stays in front, since it may hold a GPU driver or a network plugin.
order_other_folders() {
    ahead='' behind=''
    for folder in ${LD_LIBRARY_PATH:-}; do
        for name in $libraries; do
            [ ! -e "$folder/$name" ] || { behind=$behind:$folder && continue 2; }
        done
        ahead=$ahead${folder:+:$folder}
    done
    other_path=$ahead$strain_linked_folders${behind:+'@system_folders@'$behind}
}

# try TORCH: if the trainer can run with this LibTorch, prints the library path and ends the search.
try() {
    [ -e "$1/lib/libtorch_cpu.so" ] || return 0
    read_release "$1"
    if [ "$release" != '@torch_release@' ]; then
        found=${found:-"$1 is $release"}
        return
    fi
    path=$1/lib
    for folder in "$1"/../nvidia/*/lib "$1/../pyarrow"; do [ ! -d "$folder" ] || path=$path:$folder; done
    # LD_TRACE_LOADED_OBJECTS makes the loader list the libraries without running the program.
    listing=$(LD_LIBRARY_PATH=$path$other_path LD_TRACE_LOADED_OBJECTS=1 "$trainer" 2>&1) ||
        [ "$(uname -m)" = '@processor@' ] ||
        fail "this strain was built for @processor@, and this host is $(uname -m). Install one on a host of this kind."
    case $listing in
    # The file exists, but the loader skips a library that was built for another processor.
    *'libtorch_cpu.so => not found'*) found=${found:-"$1 is not for @processor@"} ;;
    *' => not found'*)
        name=${listing%%' => not found'*}
        name=${name##*[[:space:]]}
        case :$libraries: in
        *:"$name":*) fail "cannot find $name. Install it, or add its folder to LD_LIBRARY_PATH." ;;
        *) found=${found:-"$1 lacks $name"} ;;
        esac
        ;;
    *) printf '%s\n' "$path$other_path" && exit ;;
    esac
}

# Ranks other than 0 wait before they print. If every rank fails, srun or mpirun kills them during the wait, so the
# message appears once. That signal may reach sleep before it reaches this shell.
fail() {
    [ "${PMIX_RANK:-${RANK:-0}}" = 0 ] || sleep 5 || [ $? -lt 128 ] || exit 1
    printf 'strain: error: %s\n' "$1" >&2
    exit 1
}

# This runs in a subshell, so that our variables cannot overwrite environment variables of the same name.
library_path() (
    IFS=:
    trainer=$1 libraries='@libraries@' found=''
    order_other_folders
    for source in candidates ask_python; do
        while IFS='' read -r torch; do try "$torch"; done <<END
$($source)
END
    done
    [ -z "${STRAIN_LIBTORCH:-}" ] || found=${found:-"STRAIN_LIBTORCH=$STRAIN_LIBTORCH holds none"}
    fail "this strain needs LibTorch @torch_release@@torch_flavour@, but ${found:-none was found}. Run \
\"pip install 'torch==@torch_release@.*'\" in a Python environment and activate that, or set STRAIN_LIBTORCH to the \
folder of such an environment or of a LibTorch."
)

# Another MPI's module may have pointed Open MPI or PMIx at its own plugins.
case $strain_linked_folders in *:"${OPAL_PREFIX:-none}"/*) ;; *) unset OPAL_PREFIX ;; esac
case $strain_linked_folders in *:"${PMIX_INSTALL_PREFIX:-none}"/*) ;; *) unset PMIX_INSTALL_PREFIX ;; esac

strain_launcher=$0
if [ -L "$0" ] || [ "${0%/*}" = "$0" ]; then strain_launcher=$(readlink -f "$0"); fi
strain_trainer=${strain_launcher%/*}/'@bin_to_libexec@/strain'
LD_LIBRARY_PATH=$(library_path "$strain_trainer") || exit
export LD_LIBRARY_PATH
exec "$strain_trainer" "$@"
