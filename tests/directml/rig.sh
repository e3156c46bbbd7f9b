#!/usr/bin/env bash
# Windows Python with the real DirectML wheels, under Wine, with no GPU.
set -euo pipefail

usage() {
    cat <<'END'
usage: rig.sh build           build the rig, or bring it up to date
       rig.sh python ARGS...  run its Windows Python, offline, in C:\checkout

Both need root, for chroot and namespaces. The rig lives in $PADFUZZ_RIG, by default
${XDG_CACHE_HOME:-~/.cache}/padfuzz-directml; delete that folder to remove it.
Python inherits only the variables named PYTHON*, PYTEST_*, HYPOTHESIS_*, PADFUZZ_*,
ORT_*, CI, TERM, COLUMNS, NO_COLOR and WINEDEBUG.
END
}

self=$(realpath "${BASH_SOURCE[0]}")
here=$(dirname "$self")
checkout=$(realpath "$here/../..")
rig=$(realpath -m "${PADFUZZ_RIG:-${XDG_CACHE_HOME:-$HOME/.cache}/padfuzz-directml}")
root=$rig/root
drive_c=$root/wine/drive_c

# Debian 13 has Wine 10. Under Debian 12's Wine 8, DirectML gives garbage or crashes.
suite=trixie
packages=(wine wine64 libvulkan1 mesa-vulkan-drivers xvfb iproute2 gcc-mingw-w64-x86-64-win32)
python_version=3.11
stages=(debian packages prefix dxcore python wheels check)

# Outside the range that padfuzz and pytest use, so a broken rig never reads as a finding.
die() {
    echo "rig.sh: $*" >&2
    exit 125
}

# --- Isolation ---

# Runs one of this file's functions as process 1 of new mount and PID namespaces. However
# it ends, the kernel then removes every mount and kills every process that it made.
isolated=(setpriv --pdeathsig KILL unshare --mount --pid --kill-child)

mount_system() {
    mount -t proc proc "$root/proc"
    mount --rbind /sys "$root/sys" # or Wine counts no processors
    mount --rbind /dev "$root/dev"
    # Wine and X keep their sockets here, so runs side by side never meet.
    mount -t tmpfs tmpfs "$root/tmp"
    mount -t tmpfs tmpfs "$root/run"
}

rig_env=(PATH=/usr/sbin:/usr/bin HOME=/root LANG=C.UTF-8)

in_root() {
    chroot "$root" /usr/bin/env -i "${rig_env[@]}" "$@"
}

# Needs a network namespace of its own: torch-directml has no telemetry switch.
start_wine() {
    local name display
    in_root ip link set lo up
    # Xvfb prints its display number once it accepts clients.
    read -r display < <(in_root Xvfb -displayfd 1 -nolisten tcp -noreset -screen 0 640x480x24 \
        </dev/null 2>"$root/tmp/xvfb.log") || die "Xvfb did not start: $(cat "$root/tmp/xvfb.log")"
    rig_env+=(
        "DISPLAY=:$display" XDG_RUNTIME_DIR=/run WINEPREFIX=/wine WINEDEBUG=-all
        # No .NET or HTML installers, and no debugger dialog to turn a crash into a hang.
        'WINEDLLOVERRIDES=mscoree,mshtml,winedbg.exe=;dxcore=n'
        'WINEPATH=C:\python;C:\python\Library\bin'
        'VK_LOADER_DRIVERS_SELECT=lvp*' # the same software device on every host
        ORT_DISABLE_TELEMETRY=1
    )
    for name in $(compgen -e); do
        case $name in
            PYTHONHOME | PYTHONPATH | PADFUZZ_RIG) ;; # paths on the host
            PYTHON* | PYTEST_* | HYPOTHESIS_* | PADFUZZ_* | ORT_* | CI | TERM | COLUMNS | NO_COLOR | WINEDEBUG)
                rig_env+=("$name=${!name}") ;;
        esac
    done
}

run_python() {
    mount_system
    mount --bind "$checkout" "$drive_c/checkout"
    mount -t tmpfs tmpfs "$drive_c/users/root/AppData/Local/Temp"
    start_wine
    in_root env --chdir=/wine/drive_c/checkout wine 'C:\python\python.exe' "$@"
}

# --- Stages: each can start again from whatever an interrupted attempt left ---

stage_debian() {
    rm -rf --one-file-system "$root"
    debootstrap --variant=minbase "$suite" "$root"
}

stage_packages() {
    mount_system
    cp --dereference /etc/hosts /etc/resolv.conf "$root/etc/"
    rig_env+=(DEBIAN_FRONTEND=noninteractive ${http_proxy:+"http_proxy=$http_proxy"})
    in_root dpkg --configure --pending || true # apt repairs the rest
    in_root apt-get update
    in_root apt-get install --yes --fix-broken
    in_root apt-get install --yes --no-install-recommends "${packages[@]}"
    in_root apt-get clean
}

stage_prefix() {
    rm -rf --one-file-system "$root/wine"
    mount_system
    start_wine
    in_root wine wineboot --init
    in_root wineserver --wait # the registry is saved when the server exits
    mkdir -p "$drive_c/checkout" "$drive_c/users/root/AppData/Local/Temp"
}

stage_dxcore() {
    mount_system
    in_root x86_64-w64-mingw32-gcc -shared -O2 -Wall -x c - -ld3d12 -ldxgi \
        -o /wine/drive_c/windows/system32/dxcore.dll <"$here/dxcore.c"
}

stage_python() {
    rm -rf "$drive_c/python"
    micromamba create --yes --platform win-64 --prefix "$drive_c/python" --root-prefix "$rig/mamba" \
        --always-copy --override-channels --channel conda-forge "python=$python_version"
    # micromamba puts pure-Python packages in lib, which Windows cannot tell from Lib.
    rm -rf "$drive_c/python/lib" "$rig/mamba"
}

stage_wheels() {
    local site=$drive_c/python/Lib/site-packages
    rm -rf "$site" "$drive_c/pycache"
    mkdir "$drive_c/pycache" # Python would make it in the working directory instead
    python3 -m pip install --platform win_amd64 --python-version "$python_version" \
        --only-binary=:all: --no-deps --no-compile --target "$site" -r "$here/requirements.txt"
    rm -f "$site"/torch/lib/*.lib # large, and only for linking C++
    # Unlike variables, a .pth file also reaches workers started with -I. Bytecode stays
    # out of the checkout, where the host's pytest would load it with Windows paths in it.
    cat >"$site/checkout.pth" <<'END'
C:\checkout
C:\checkout\backends
import sys; sys.pycache_prefix = r"C:\pycache"
END
    # padfuzz reads its own version from the installed metadata.
    mkdir -p "$site/padfuzz-0.dist-info"
    printf 'Metadata-Version: 2.1\nName: padfuzz\nVersion: 0+checkout\n' \
        >"$site/padfuzz-0.dist-info/METADATA"
}

stage_check() {
    run_python -I 'tests\directml\check.py'
}

# --- Commands ---

# What a stage is made from. A change rebuilds that stage and those after it.
recipe() {
    case $1 in
        debian) echo "$suite" ;;
        packages) echo "${packages[*]}" ;;
        dxcore) sha256sum <"$here/dxcore.c" ;;
        python) echo "$python_version" ;;
        wheels) sha256sum <"$here/requirements.txt" ;;
        *) echo "$1" ;;
    esac
}

pending_stages() {
    local i
    for i in "${!stages[@]}"; do
        if [[ $(cat "$rig/done/${stages[i]}" 2>/dev/null) != "$(recipe "${stages[i]}")" ]]; then
            echo "${stages[@]:i}"
            return
        fi
    done
}

# Names everything that is missing at once, before any slow work.
require_host() {
    local need lacks=()
    [[ $(uname -sm) == "Linux x86_64" ]] || die "the rig needs Linux on x86-64"
    ((EUID == 0)) || lacks+=("root, for chroot and namespaces: run it with sudo")
    for need in unshare setpriv flock; do
        command -v $need >/dev/null || lacks+=("$need: apt-get install util-linux")
    done
    for need; do
        case $need in
            debian) command -v debootstrap >/dev/null || lacks+=("debootstrap: apt-get install debootstrap") ;;
            python) command -v micromamba >/dev/null || lacks+=("micromamba on PATH, to fetch Windows Python") ;;
            wheels) python3 -m pip --version &>/dev/null || lacks+=("python3 with pip: apt-get install python3-pip") ;;
        esac
    done
    ((${#lacks[@]} == 0)) || die "this host lacks:$(printf '\n  - %s' "${lacks[@]}")"
    unshare --mount --pid --net --fork true ||
        die "cannot create namespaces; a container needs CAP_SYS_ADMIN"
}

build() {
    local stage pending network
    read -ra pending <<<"$(pending_stages)"
    require_host "${pending[@]}"
    # Stages delete what they find, so never adopt a folder that holds something else.
    [[ -d $rig/done || -z $(ls -A "$rig" 2>/dev/null) ]] || die "$rig is not empty and is not a rig"
    mkdir -p "$rig/done" "$rig/logs"
    exec 9>"$rig/lock"
    ((${#pending[@]} == 0)) || flock --nonblock 9 || die "$rig is in use by another build or run"

    for stage in "${pending[@]}"; do rm -f "$rig/done/$stage"; done
    for stage in "${pending[@]}"; do
        echo "rig.sh: building $stage (log: $rig/logs/$stage.log)" >&2
        case $stage in
            prefix | check) network=(--net) ;;
            *) network=() ;;
        esac
        "${isolated[@]}" "${network[@]}" "$self" --inside "stage_$stage" \
            </dev/null &>"$rig/logs/$stage.log" || {
            tail -n 20 "$rig/logs/$stage.log" >&2
            die "stage $stage failed; build again to resume from it"
        }
        recipe "$stage" >"$rig/done/$stage"
    done
    echo "rig.sh: ready in $rig" >&2
}

python() {
    require_host
    [[ -z $(pending_stages) ]] || die "the rig in $rig is missing or out of date: run $0 build"
    exec 9>"$rig/lock"
    flock --shared --nonblock 9 || die "$rig is being built"
    local status=0 started=$EPOCHSECONDS
    # Not exec: unshare ignores SIGTERM, whereas this shell dies of it and takes the rest along.
    "${isolated[@]}" --net "$self" --inside run_python "$@" || status=$?
    if [[ ${SUDO_UID-} == "$(stat -c %u "$checkout")" ]]; then
        # Reports and caches belong to the user who ran sudo.
        find "$checkout" -xdev -user 0 -newermt "@$((started - 1))" \
            -execdir chown --no-dereference "$SUDO_UID:$SUDO_GID" {} + || true
    fi
    exit $status
}

case ${1-} in
    build) (($# == 1)) || die "build takes no arguments"; build ;;
    python) python "${@:2}" ;;
    --inside) (($$ == 1)) || die "--inside is internal"; "${@:2}" ;;
    -h | --help) usage ;;
    *) usage >&2; exit 2 ;;
esac
