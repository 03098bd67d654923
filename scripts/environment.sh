# shellcheck shell=bash
# Shell functions that the other scripts share. Source this file; do not run it.

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
venv=$root/.venv
# pip counts a package on PYTHONPATH as installed, and would leave it out of the venv.
unset PYTHONPATH

fail() {
    echo "$*" >&2
    exit 1
}

# apt_install PACKAGE...: installs Debian packages with no prompt. It needs root.
apt_install() {
    apt-get -qq -o DPkg::Lock::Timeout=300 update || true
    DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=300 install -y \
        --no-install-recommends "$@"
}

# unpack FOLDER PACKAGE...: extracts Debian packages into FOLDER, with any dependencies that this
# system lacks. Unlike installing them, this needs no root and starts no service.
unpack() {
    local folder=$1 apt=$1/apt archive options
    shift
    command -v apt-get >/dev/null || fail "There is no apt here. Install these, then try again: $*"
    echo "Fetching from Debian: $*" >&2
    mkdir -p "$apt/lists/partial" "$apt/archives/partial"
    options=(-o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt" -o Debug::NoLocking=1
        -o Acquire::Retries=3 -qq)
    # One broken third-party source fails the update, yet leaves Debian's own lists usable.
    apt-get "${options[@]}" update >"$apt/log" 2>&1 || true
    apt-get "${options[@]}" install -y --download-only --reinstall --no-install-recommends "$@" \
        >>"$apt/log" 2>&1 || fail "$(cat "$apt/log")"$'\n'"Could not fetch: $*"
    for archive in "$apt"/archives/*.deb; do
        dpkg-deb --extract "$archive" "$folder"
    done
    rm -r "$apt"
}

# make_venv PYTHON FOLDER: makes a new venv with pip in FOLDER, replacing what was there.
make_venv() {
    local python=$1 folder=$2 wheels
    "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' ||
        fail "stare-agent needs Python 3.11 or later, as $python."
    if "$python" -c 'import ensurepip' 2>/dev/null; then
        "$python" -m venv --clear "$folder"
    else
        # Debian keeps ensurepip in python3-venv, but pip can install itself from its wheel.
        "$python" -m venv --clear --without-pip "$folder"
        unpack "$folder/pip" python3-pip-whl
        wheels=("$folder"/pip/usr/share/python-wheels/pip-*.whl)
        "$folder/bin/python" "${wheels[0]}/pip" install --quiet --no-index "${wheels[0]}"
        rm -r "$folder/pip"
    fi
}

# pip_install FOLDER ARGUMENT...: runs `pip install` in the venv in FOLDER. It takes wheels only,
# since a Pi would compile NumPy for hours.
pip_install() {
    "$1/bin/python" -m pip install --quiet --disable-pip-version-check --no-input \
        --only-binary :all: "${@:2}" && return
    [[ $(getconf LONG_BIT) == 32 ]] || fail "pip could not install what is needed: see above."
    fail "This system is 32-bit, and PyPI has no 32-bit wheels of NumPy, so pip needs piwheels." \
        "Use a 64-bit system (a Pi 3 or later can run one), or Raspberry Pi OS, whose pip uses" \
        "piwheels. If this is Raspberry Pi OS, check that www.piwheels.org can be reached."
}

# use_venv EXTRAS: installs this checkout with EXTRAS into .venv, and puts that first on PATH.
# The install is skipped if neither pyproject.toml nor the checkout's path has changed.
use_venv() {
    local wanted stamp=$venv/installed-$1
    wanted="$root $(cksum <"$root/pyproject.toml")"
    # A venv breaks when its folder moves, or when the system's Python is upgraded.
    if ! "$venv/bin/pip" --version >/dev/null 2>&1; then
        make_venv "${PYTHON:-python3}" "$venv"
    fi
    if [[ $(cat "$stamp" 2>/dev/null) != "$wanted" ]]; then
        echo "Installing stare-agent[$1] into $venv" >&2
        pip_install "$venv" --editable "${root}[$1]"
        echo "$wanted" >"$stamp"
    fi
    export PATH=$venv/bin:$PATH:/usr/sbin
}
