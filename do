#!/bin/sh
# Sets up what a task needs, then does it.
#   ./do run [--cuda] SWEEP [OPTIONS]   build everything, then `syrinx run SWEEP OPTIONS`
#   ./do speech [OPTIONS]               the same for the small speech sweep, on a corpus that it synthesises
#   ./do build [--cuda]                 build everything into target/release
#   ./do install [--cuda] [FOLDER]      build, and copy the executables to FOLDER (default: Cargo's bin)
#   ./do release                        build an archive for other machines, in target/dist
#   ./do test [PYTEST ARGUMENTS]        build, and run every test
#   ./do lint                           rustfmt, clippy, ruff and mypy
#   ./do bench NAME [ARGUMENTS]         run benchmarks/NAME.py beside its peers
# The first build fetches libtorch (0.5 GB, or 3.7 GB with --cuda), unless LIBTORCH names your own.
set -eu
root=$(cd "$(dirname "$0")" && pwd)

refuse() {
    printf 'error: %s\nhelp: %s\n' "$1" "$2" >&2
    exit 2
}

# Points .libtorch, where Cargo looks, at a libtorch. It shows the CPU libraries only, because CUDA's are loaded at
# run time; so the bindings are compiled once, whichever libtorch is behind it.
link_libtorch() {
    libtorch=$("$root/torch/libtorch.sh" "$flavour")
    unset LIBTORCH
    links=$root/.libtorch
    if [ "$(readlink "$links/include")" != "$libtorch/include" ]; then
        rm -rf "$links"
        mkdir -p "$links/lib"
        ln -s "$libtorch"/lib/libtorch.* "$libtorch"/lib/libtorch_cpu.* "$libtorch"/lib/libc10.* "$links/lib"
        sed -n 's/^version=//p' "$root/torch/libtorch.sh" >"$links/build-version"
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
speech)
    build
    [ -d results/synthetic-corpus ] || "$built/syrinx" corpus synthesise results/synthetic-corpus
    exec "$built/syrinx" run "$root/sweeps/speech-small.toml" --set corpus=results/synthetic-corpus \
        --out results/speech-synthetic "$@"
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
release)
    [ $# -eq 0 ] && [ "$flavour" = cpu ] || refuse "./do release takes no arguments" "one archive serves CPUs and GPUs"
    cd "$root"
    if [ -e .git ]; then
        SYRINX_COMMIT=$(git describe --always --dirty --abbrev=12 --exclude '*')
        export SYRINX_COMMIT
    fi
    export SYRINX_PORTABLE=1
    build
    name=syrinx-$("$built/syrinx" --version | cut -d ' ' -f 2)-$(rustc --print host-tuple)
    mkdir -p "$built/../dist"
    cd "$built/../dist"
    rm -rf "$name"
    mkdir -p "$name/bin" "$name/completions"
    install -s "$built/syrinx" "$built/syrinx-analysis" "$built/syrinx-torch" "$name/bin"
    for program in syrinx syrinx-analysis; do
        "$name/bin/$program" completions bash >"$name/completions/$program.bash"
        "$name/bin/$program" completions zsh >"$name/completions/_$program"
        "$name/bin/$program" completions fish >"$name/completions/$program.fish"
    done
    cp -R "$root/README.md" "$root/LICENSE" "$root/docs" "$root/examples" "$name"
    tar -czf "$name.tar.gz" "$name"
    rm -r "$name"
    shasum -a 256 "$name.tar.gz" >"$name.tar.gz.sha256"
    echo "$PWD/$name.tar.gz"
    ;;
test)
    build
    cd "$root"
    python_with tests tests/requirements.txt
    # The tests' corpora stay out of the user's cache.
    export XDG_CACHE_HOME="$root/target/tmp/cache"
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
