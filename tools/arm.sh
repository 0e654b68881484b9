#!/usr/bin/env bash
# Runs Python for 64-bit Arm on this checkout, under QEMU and with the libraries' own wheels. It needs Debian and root.
#
#     tools/arm.sh -m pytest tests/test_kernels.py
#
# The first call fills $PLATFORMS/arm. That Python cannot start another, so runs need --workers 0.
set -euo pipefail
home=$(realpath -m "${PLATFORMS:-.platforms}/arm")

if [ ! -e "$home/ready" ]; then
    apt-get update -qq
    apt-get install -qq -y --no-install-recommends qemu-user-static > /dev/null
    # Debian's packages are only unpacked, with lists of their own, so this system stays as it is.
    mkdir -p "$home/apt/lists/partial" "$home/apt/archives/partial" && touch "$home/apt/status"
    apt=(apt-get -qq -y -o APT::Architecture=arm64 -o APT::Architectures=arm64 -o APT::Sandbox::User=root
        -o "Dir::State::Lists=$home/apt/lists" -o "Dir::State::status=$home/apt/status" -o "Dir::Cache=$home/apt"
        -o APT::Update::Post-Invoke= -o Dir::Cache::Archives=archives)
    "${apt[@]}" update
    "${apt[@]}" install --download-only --no-install-recommends python3 libstdc++6 libgomp1
    for package in "$home"/apt/archives/*.deb; do dpkg-deb -x "$package" "$home/root"; done
    touch "$home/ready"
fi
torchs_needs=(fsspec jinja2 networkx sympy typing-extensions)
wanted=$(.venv/bin/python tools/requirements.py | grep -v '^torch'; printf '%s\n' hypothesis pytest "${torchs_needs[@]}")
if [ "$wanted" != "$(cat "$home/ready")" ]; then
    install=(.venv/bin/pip install -q --upgrade --only-binary :all: --no-compile --target "$home/packages"
        --platform manylinux_2_28_aarch64 --platform manylinux_2_27_aarch64 --platform manylinux2014_aarch64)
    "${install[@]}" -c constraints.txt -r <(echo "$wanted")
    "${install[@]}" --no-deps torch==2.9.1 # or pip would add the CUDA libraries that it needs on this machine
    cp -r .venv/lib/python3*/site-packages/scrimmage-*.dist-info "$home/packages/"
    echo "$wanted" > "$home/ready"
fi
export PYTHONPATH="$PWD/src:$home/packages" NUMBA_CACHE_DIR="$home/numba" PYTHONHOME="$home/root/usr"
exec qemu-aarch64-static -cpu neoverse-n1 -L "$home/root" "$home/root/usr/bin/python3" "$@"
