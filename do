#!/bin/sh
# Sets up what a task needs, then does it.
#   ./do run [--cuda] SWEEP [OPTIONS]   build everything, then `syrinx run SWEEP OPTIONS`
#   ./do build [--cuda]                 build everything into target/release
#   ./do install [--cuda] [FOLDER]      build, and copy the executables to FOLDER (default: Cargo's bin)
#   ./do test [PYTEST ARGUMENTS]        build, and run every test
#   ./do lint                           rustfmt, clippy, ruff and mypy
#   ./do bench NAME [ARGUMENTS]         run benchmarks/NAME.py beside its peers
# The first build fetches libtorch (0.5 GB, or 3.7 GB with --cuda), unless LIBTORCH names your own.
set -eu
root=$(cd "$(dirname "$0")" && pwd)
torch_version=2.11.0
cache=${XDG_DATA_HOME:-$HOME/.local/share}/syrinx/libtorch-$torch_version

refuse() {
    printf 'error: %s\nhelp: %s\n' "$1" "$2" >&2
    exit 2
}

# fetch_libtorch cpu|cuda: the parts of PyPI's wheels that C++ needs. The folder appears whole or not at all.
fetch_libtorch() (
    [ "$(uname -sm)" = "Linux x86_64" ] ||
        refuse "libtorch is fetched only for Linux on x86-64" "set LIBTORCH to your own libtorch $torch_version"
    echo "Fetching libtorch $torch_version for $1 into $cache-$1" >&2
    mkdir -p "$(dirname "$cache")"
    # One at a time, so whatever lies in the scratch folder is from a fetch that was killed.
    exec 9>"$cache.lock"
    flock 9
    [ ! -d "$cache-$1" ] || exit 0
    scratch=$cache.partial
    trap 'rm -rf "$scratch"' EXIT
    trap 'exit 130' INT TERM HUP
    rm -rf "$scratch"
    mkdir -p "$scratch/kept"
    if [ "$1" = cuda ]; then
        options= kept="torch/lib nvidia"
    else
        # Even the CPU library is linked to these two.
        options="--no-deps nvidia-cuda-cupti==13.0.85 nvidia-cuda-runtime==13.0.96"
        kept="torch/lib/libtorch_cpu.so torch/lib/libtorch.so torch/lib/libc10.so torch/lib/libgomp.so.1
              nvidia/cu13/lib/libcupti.so.13 nvidia/cu13/lib/libcudart.so.13"
    fi
    TMPDIR=$scratch python3 -m pip install --quiet --no-compile --only-binary :all: --python-version 3.11 \
        --target "$scratch/wheels" "torch==$torch_version" $options
    (cd "$scratch/wheels" && cp -al --parents torch/include $kept "$scratch/kept")
    mv "$scratch/kept" "$cache-$1"
)

# Points .libtorch, where Cargo looks, at a libtorch. It shows the CPU libraries only, because CUDA's are loaded at
# run time; so the bindings are compiled once, whichever libtorch is behind it.
link_libtorch() {
    if [ -n "${LIBTORCH:-}" ]; then
        header=$LIBTORCH/include/torch/headeronly/version.h
        grep -qs "\"$torch_version\"" "$header" ||
            refuse "LIBTORCH is $LIBTORCH, which does not hold libtorch $torch_version" \
                "name the folder with its include/ and lib/, or unset LIBTORCH to have it fetched"
        libtorch=$(cd "$LIBTORCH" && pwd)
        [ "$flavour" = cpu ] || [ -e "$libtorch/lib/libtorch_cuda.so" ] ||
            refuse "LIBTORCH is $LIBTORCH, which has no CUDA" "name one that has, or unset LIBTORCH to have it fetched"
        unset LIBTORCH
    else
        [ ! -d "$cache-cuda" ] || flavour=cuda
        [ -d "$cache-$flavour" ] || fetch_libtorch "$flavour"
        libtorch=$cache-$flavour/torch
    fi
    links=$root/.libtorch
    if [ "$(readlink "$links/include")" != "$libtorch/include" ]; then
        rm -rf "$links"
        mkdir -p "$links/lib"
        ln -s "$libtorch"/lib/libtorch.* "$libtorch"/lib/libtorch_cpu.* "$libtorch"/lib/libc10.* "$links/lib"
        echo "$torch_version" >"$links/build-version"
        ln -s "$libtorch/include" "$links/include"
    fi
}

build() {
    link_libtorch
    (cd "$root" && cargo build --release --locked --workspace "$@")
    built=$(cd "$root" && cd "${CARGO_TARGET_DIR:-target}/release" && pwd)
}

# python_with NAME REQUIREMENTS: a virtual environment under target/, made again when its requirements change.
python_with() {
    python=$root/target/python-$1
    if ! cmp -s "$2" "$python/requirements.txt"; then
        python3 -m venv --clear "$python"
        "$python/bin/pip" install --quiet --requirement "$2"
        cp "$2" "$python/requirements.txt"
    fi
    PATH=$python/bin:$PATH
}

task=${1:-help}
[ $# -eq 0 ] || shift
flavour=cpu
if [ "${1:-}" = --cuda ]; then
    flavour=cuda
    shift
fi
case $task in
run)
    [ $# -gt 0 ] || refuse "no sweep is named" "for example: ./do run sweeps/alien-small.toml"
    case " $* " in *" --device cuda "* | *" --device=cuda "*) flavour=cuda ;; esac
    build
    exec "$built/syrinx" run "$@"
    ;;
build)
    [ $# -eq 0 ] || refuse "unknown argument $1" "./do build takes only --cuda"
    build
    ;;
install)
    folder=${1:-${CARGO_HOME:-$HOME/.cargo}/bin}
    case "$#$folder" in [01]-* | [2-9]*) refuse "cannot read the arguments" "./do install [--cuda] [FOLDER]" ;; esac
    build
    mkdir -p "$folder"
    install "$built/syrinx" "$built/syrinx-analysis" "$built/syrinx-torch" "$folder"
    echo "Installed syrinx, syrinx-analysis and syrinx-torch in $folder. They use $libtorch." >&2
    ;;
test)
    build
    cd "$root"
    python_with tests tests/requirements.txt
    cargo test --release --locked --workspace
    pytest "$@"
    ;;
lint)
    cd "$root"
    python_with tests tests/requirements.txt
    cargo fmt --all --check
    cargo clippy --locked --workspace --all-targets --features syrinx-torch/unlinked -- -D warnings
    ruff check .
    ruff format --check .
    mypy
    ;;
bench)
    cd "$root"
    name=${1:?name a benchmark: $(cd benchmarks && ls ./*.py)}
    shift
    if [ -f "benchmarks/$name.txt" ]; then
        python_with "$name" "benchmarks/$name.txt"
    else
        python_with benchmarks benchmarks/requirements.txt
    fi
    build --bins --examples
    python "benchmarks/$name.py" "$@"
    ;;
*)
    sed -n '2,/^set /s/^# \{0,1\}//p' "$root/do" >&2
    exit 2
    ;;
esac
