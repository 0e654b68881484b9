#!/usr/bin/env bash
# Runs Windows' own Python on this checkout, under Wine and with only loopback. It needs Debian, root and micromamba.
#
#     tools/windows.sh -m scrimmage train cartpole --out runs/cartpole
#
# The first call fills $PLATFORMS/windows, which takes some minutes. PyTorch is left out: compiled networks need none.
set -euo pipefail
home=$(realpath -m "${PLATFORMS:-.platforms}/windows")
export WINEPREFIX=$home/prefix WINEDEBUG=-all WINEDLLOVERRIDES="mscoree,mshtml=;ucrtbase=n,b;winedbg.exe=d"
export WINEPATH="Z:$home/py;Z:$home/py/Library/bin" PYTHONPATH="Z:$PWD/src" NUMBA_CACHE_DIR="Z:$home/numba"
offline() { unshare -n sh -c 'ip link set lo up; wine "$@"; status=$?; wineserver -w; exit $status' sh "$@"; }

if [ ! -e "$home/ready" ]; then
    apt-get update -qq
    apt-get install -qq -y --no-install-recommends wine wine64 iproute2 gcc-mingw-w64-x86-64-win32 > /dev/null
    micromamba create -q -y -p "$home/py" -c conda-forge --platform win-64 python=3.11
    # Wine 8 lacks the one function of this library that Rust's wheels, such as safetensors, import.
    x86_64-w64-mingw32-gcc -shared -o "$home/py/bcryptprimitives.dll" -xc - -ladvapi32 <<'C'
#include <windows.h>
BOOLEAN NTAPI SystemFunction036(PVOID, ULONG);
__declspec(dllexport) BOOL WINAPI ProcessPrng(PBYTE bytes, SIZE_T count) { return SystemFunction036(bytes, count); }
C
    offline winecfg -v win10
    touch "$home/ready"
fi
wanted=$(.venv/bin/python tools/requirements.py | grep -v '^torch'; printf '%s\n' colorama hypothesis pytest)
if [ "$wanted" != "$(cat "$home/ready")" ]; then
    .venv/bin/pip install -q --upgrade --only-binary :all: --platform win_amd64 --python-version 3.11.9 --no-compile \
        --target "$home/py/Lib/site-packages" -c constraints.txt -r <(echo "$wanted")
    cp -r .venv/lib/python3*/site-packages/scrimmage-*.dist-info "$home/py/Lib/site-packages/"
    echo "$wanted" > "$home/ready"
fi
offline "$home/py/python.exe" "$@" 2>&1 | cat # under Wine, Python does not start if its output is a file
