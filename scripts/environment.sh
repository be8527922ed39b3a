# Sourced by the other scripts, which set `root`: the virtual environment and the outside tools.

venv="$root/.venv"
tools="$root/.tools"

fail() {
    echo "error: $*" >&2
    exit 1
}

find_python() {
    local python
    for python in python3 python3.{14..11} python; do
        if "$python" -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null; then
            echo "$python"
            return
        fi
    done
    fail "Wyn needs Python 3.11 or later"
}

# Installs Wyn with one of its extras, unless that was done since pyproject.toml last changed.
install_wyn() {
    local stamp="$venv/.installed-$1" python
    is_current() {
        [ -x "$venv/bin/python" ] || return
        cmp -s "$root/pyproject.toml" "$stamp" || cmp -s "$root/pyproject.toml" "$venv/.installed-dev"
    }
    is_current && return
    (
        if command -v flock >/dev/null; then
            flock 9
            is_current && exit
        fi
        echo "Setting up $venv" >&2
        if ! "$venv/bin/python" -m pip --version >/dev/null 2>&1; then
            python=$(find_python)
            "$python" -m venv --clear "$venv" >&2 ||
                fail "could not make a virtual environment (Debian: install python3-venv)"
        fi
        "$venv/bin/python" -m pip install --quiet --disable-pip-version-check \
            --editable "$root[$1]" >&2 </dev/null || fail "could not install Wyn's dependencies"
        # Pip leaves an editable package uncompiled, and Python may have been told not to save any.
        "$venv/bin/python" -m compileall -q "$root/compiler" >&2
        cp "$root/pyproject.toml" "$stamp"
    ) 9<"$root/pyproject.toml"
}

# spirv-val, glslang, the Vulkan loader and lavapipe. conda-forge's Mesa is preferred, as Debian 12's
# silently ends long loops.
install_tools() {
    if [ -e "$tools/.installed" ] && [ -e "$tools/bin/glslangValidator" ]; then
        return
    elif command -v micromamba >/dev/null; then
        echo "Setting up $tools" >&2
        rm -rf "$tools"
        from_conda_forge "$tools" spirv-tools glslang libvulkan-loader 'mesa-lavapipe>=26'
        touch "$tools/.installed"
    elif type spirv-val glslangValidator &>/dev/null && [ -n "$(lavapipe)" ]; then
        return
    elif command -v apt-get >/dev/null; then
        install_packages spirv-tools glslang-tools libvulkan1 mesa-vulkan-drivers
    else
        fail "the tests need micromamba, or else spirv-val, glslang, the Vulkan loader and lavapipe"
    fi
}

# Chromium, Firefox, a virtual display, Node, the checkers of the JavaScript, and a C compiler.
install_test_tools() {
    local missing=() pair stamp="$root/node_modules/.installed"
    for pair in chromium:chromium Xvfb:xvfb xdotool:xdotool node:nodejs npm:npm cc:build-essential; do
        command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
    done
    if command -v micromamba >/dev/null; then
        [ -x "$tools/firefox/bin/firefox" ] || from_conda_forge "$tools/firefox" firefox
    elif ! command -v firefox >/dev/null; then
        missing+=(firefox-esr)
    fi
    if [ ${#missing[@]} -gt 0 ]; then
        command -v apt-get >/dev/null || fail "the tests need these: ${missing[*]}"
        install_packages "${missing[@]}"
    fi
    node -e 'process.exit(Number(parseInt(process.versions.node) < 20))' ||
        fail "the tests need Node 20 or later"
    if ! cmp -s "$root/package-lock.json" "$stamp"; then
        (cd "$root" && npm ci --silent --no-audit --no-fund >&2) || fail "could not install from npm"
        cp "$root/package-lock.json" "$stamp"
    fi
}

from_conda_forge() {
    micromamba create --yes --quiet --prefix "$1" --override-channels --channel conda-forge "${@:2}" >&2
}

install_packages() {
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    [ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
    echo "Installing $*" >&2
    "${as_root[@]}" apt-get update -qq >&2
    "${as_root[@]}" apt-get install -qq --no-install-recommends "$@" >&2
}

lavapipe() {
    local file
    for file in {"$tools",/usr}/share/vulkan/icd.d/lvp_icd{".$(uname -m)",}.json; do
        if [ -e "$file" ]; then
            echo "$file"
            return
        fi
    done
}

# Adds to the system's drivers, so that a real GPU is still preferred.
use_tools() {
    export PYTHONPATH="$root/compiler${PYTHONPATH:+:$PYTHONPATH}"
    local ptxas
    for ptxas in "$venv"/lib/python*/site-packages/nvidia/*/bin/ptxas; do
        [ -x "$ptxas" ] && export PATH="$PATH:$(dirname "$ptxas")"
    done
    [ -e "$tools/.installed" ] || return 0
    export PATH="$PATH:$tools/bin:$tools/firefox/bin"
    export LD_LIBRARY_PATH="${LD_LIBRARY_PATH:+$LD_LIBRARY_PATH:}$tools/lib"
    export VK_ADD_DRIVER_FILES="$(lavapipe)${VK_ADD_DRIVER_FILES:+:$VK_ADD_DRIVER_FILES}"
}
