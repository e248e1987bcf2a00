# shellcheck shell=bash
# Installs other Debian systems into folders of the cache. Source it after setup.sh.

# debian_folder FOLDER SUITE VARIANT ARCHITECTURE PACKAGE...: installs the packages there, unless that has been done.
# VARIANT is mmdebstrap's: "apt" installs a system that can be entered, and "extract" only unpacks the packages.
debian_folder() {
    local folder=$1 suite=$2 variant=$3 architecture=$4 mirror
    {
        flock 9 # Another checkout may be filling the folder.
        [[ ! -f $folder.contents || ! -d $folder || $(<"$folder.contents") != "${*:2}" ]] || return 0
        install_packages debian-archive-keyring mmdebstrap
        # shellcheck disable=SC2016
        mirror=$(apt-get indextargets --format '$(REPO_URI)' 'Origin: Debian' 'Label: Debian' | sed -n 1p)
        [[ -n $mirror ]] || die "apt knows no Debian mirror here; run apt-get update"
        say "installing packages of Debian $suite for $architecture into $folder (about 1 GB)"
        rm -rf --one-file-system "$folder.contents" "$folder"
        local mode=root
        [[ $variant != extract ]] || mode=chrootless
        # mmdebstrap reads none of this host's apt settings, so it is given those under Acquire, which say how to reach
        # the mirror.
        mmdebstrap --quiet --mode=$mode --variant="$variant" --architectures="$architecture" --include="${*:5}" \
            --aptopt="$(apt-config dump --no-empty Acquire | grep -v '::IndexTargets::')" \
            "$suite" "$folder" "deb [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $mirror $suite main" >&2
        echo "${*:2}" >"$folder.contents"
    } 9>"$folder.lock"
}
