# shellcheck shell=bash
# Defines the functions that install what a checkout needs. Source it with $root set to the checkout.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/strain
venv=$cache/venv
python=$venv/bin/python

say() { echo "dev: $*" >&2; }
die() {
    say "$@"
    exit 1
}

missing_packages() {
    comm -23 <(printf '%s\n' "$@" | sort) \
        <(dpkg-query --show --showformat='${db:Status-Status} ${Package}\n' | sed -n 's/^installed //p' | sort)
}

# install_packages PACKAGE...: installs those of the Debian packages that are missing.
install_packages() {
    if ! command -v dpkg-query >/dev/null; then
        say "this is not a Debian system; assuming that it has the equivalents of: $*"
        return
    fi
    # SYSTEMD_OFFLINE keeps the packages from starting the system's own munged, slurmd and slurmctld.
    local missing apt=(env DEBIAN_FRONTEND=noninteractive SYSTEMD_OFFLINE=1 apt-get -qq -o DPkg::Lock::Timeout=300)
    mapfile -t missing < <(missing_packages "$@")
    ((${#missing[@]})) || return 0
    if ((EUID != 0)); then
        command -v sudo >/dev/null ||
            die "there is no sudo here; have root run: apt-get install --no-install-recommends ${missing[*]}"
        apt=(sudo "${apt[@]}")
    fi
    say "installing these Debian packages, as root: ${missing[*]}"
    "${apt[@]}" update >&2 || say "apt-get update failed; trying the package lists that are here"
    "${apt[@]}" install --yes --no-install-recommends "${missing[@]}" </dev/null >&2
}

# Only the lint and the fuzzer install Clang, so everything else works even if apt has only Debian's main suite.
install_clang() {
    install_packages clang-22 clang-tidy-22 libclang-rt-22-dev libomp-22-dev ||
        die "Clang 22 could not be installed. Debian 12 has it in the suite bookworm-security, which apt's sources must list"
}

install_python_packages() {
    local requirements=${root:?}/scripts/requirements.txt stamp=$venv/requirements.txt
    ! cmp --silent "$requirements" "$stamp" || return 0
    say "installing scripts/requirements.txt into $venv (the first time, torch makes that 3 GB to download)"
    [[ -x $venv/bin/pip ]] || /usr/bin/python3 -m venv "$venv"
    local install=("$python" -m pip install --quiet --no-input --disable-pip-version-check)
    # DeepSpeed comes as source, and its set-up imports torch.
    "${install[@]}" --requirement <(grep -v '^deepspeed=' "$requirements") >&2
    DS_ACCELERATOR=cpu "${install[@]}" --no-build-isolation --requirement "$requirements" >&2
    cp "$requirements" "$stamp"
}

# install_optional PROGRAM PACKAGE: puts a program that Debian 12 lacks on the PATH. It comes from conda-forge if
# micromamba is installed. Otherwise the tests that need it are skipped.
install_optional() {
    local prefix=$cache/$2
    ! command -v "$1" >/dev/null || return 0
    if [[ ! -x $prefix/bin/$1 ]] && command -v micromamba >/dev/null; then
        say "installing $2 from conda-forge into $prefix"
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$2" >&2 ||
            say "that failed, so the tests that need $1 will be skipped"
    fi
    PATH=$PATH:$prefix/bin
}

set_up() {
    local listed
    mapfile -t listed < <(grep -v '^#\|^$' "${root:?}/scripts/packages.txt")
    mkdir -p "$cache"
    {
        if ! flock --nonblock 9; then
            say "waiting for another ./dev command that is installing packages"
            flock 9
        fi
        install_packages "${listed[@]}"
        install_python_packages
    } 9>"$cache/setup.lock"
}
