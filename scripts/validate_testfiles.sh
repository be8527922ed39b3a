#!/usr/bin/env bash
# Compiles testfiles/ for every target and passes the modules to the outside validators.
# Arguments go to `wyn validate`, as in `-t wgsl`.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
source "$root/scripts/environment.sh"

install_tools
cd "$root"
exec scripts/wyn validate -j "$(getconf _NPROCESSORS_ONLN)" testfiles "$@"
