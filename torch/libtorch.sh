#!/bin/sh
# Prints the folder that has libtorch's include/ and lib/. `./do` runs this file, and `syrinx` has it built in.
#   libtorch.sh find        the one that is here already, or nothing
#   libtorch.sh cpu|cuda    one that has at least this, fetched if need be
set -eu
version=2.11.0
cache=${XDG_DATA_HOME:-${HOME:-/nonexistent}/.local/share}/syrinx/libtorch-$version

refuse() {
    printf 'error: %s\nhelp: %s\n' "$1" "$2" >&2
    exit 2
}

# fetch cpu|cuda: the parts of PyPI's wheels that C++ needs. The folder appears whole or not at all.
fetch() (
    own="set LIBTORCH to your own libtorch $version"
    [ "$(uname -sm)" = "Linux x86_64" ] || refuse "libtorch is fetched only for Linux on x86-64" "$own"
    command -v python3 >/dev/null || refuse "libtorch is fetched with pip, and there is no python3" "install it, or $own"
    if [ "$1" = cuda ]; then
        size=3.7 options= kept="torch/lib nvidia"
    else
        size=0.5
        # Even the CPU library is linked to these two.
        options="--no-deps nvidia-cuda-cupti==13.0.85 nvidia-cuda-runtime==13.0.96"
        kept="torch/lib/libtorch_cpu.so torch/lib/libtorch.so torch/lib/libc10.so torch/lib/libgomp.so.1
              nvidia/cu13/lib/libcupti.so.13 nvidia/cu13/lib/libcudart.so.13"
    fi
    mkdir -p "$(dirname "$cache")" || refuse "there is no place for libtorch" "set XDG_DATA_HOME to a folder of yours"
    echo "Fetching libtorch $version for $1 ($size GB) into $cache-$1" >&2
    # One at a time, so whatever lies in the scratch folder is from a fetch that was killed.
    exec 9>"$cache.lock"
    flock 9
    [ ! -d "$cache-$1" ] || exit 0
    scratch=$cache.partial
    trap 'rm -rf "$scratch"' EXIT
    trap 'exit 130' INT TERM HUP
    rm -rf "$scratch"
    mkdir -p "$scratch/kept"
    TMPDIR=$scratch python3 -m pip install --quiet --no-compile --only-binary :all: --python-version 3.11 \
        --target "$scratch/wheels" "torch==$version" $options >&2 ||
        refuse "pip could not fetch libtorch" "run \`syrinx libtorch\` where PyPI can be reached, or $own"
    (cd "$scratch/wheels" && cp -al --parents torch/include $kept "$scratch/kept")
    mv "$scratch/kept" "$cache-$1"
)

if grep -qs "\"$version\"" "${LIBTORCH:-/nonexistent}/include/torch/headeronly/version.h"; then
    [ "$1" != cuda ] || [ -e "$LIBTORCH/lib/libtorch_cuda.so" ] ||
        refuse "LIBTORCH is $LIBTORCH, which has no CUDA" "name one that has, or unset LIBTORCH to have it fetched"
    cd "$LIBTORCH" >/dev/null && pwd
elif [ -n "${LIBTORCH:-}" ] && [ "$1" != find ]; then
    refuse "LIBTORCH is $LIBTORCH, which does not hold libtorch $version" \
        "name the folder with its include/ and lib/, or unset LIBTORCH to have it fetched"
elif [ -d "$cache-cuda" ]; then
    echo "$cache-cuda/torch"
elif [ -d "$cache-cpu" ] && [ "$1" != cuda ]; then
    echo "$cache-cpu/torch"
elif [ "$1" != find ]; then
    fetch "$1"
    echo "$cache-$1/torch"
fi
