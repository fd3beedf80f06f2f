#!/bin/sh
# Sets up what a task needs, then does it.
#   ./do test [PYTEST ARGUMENTS]   build, and run every test
#   ./do lint                      rustfmt, clippy, ruff and mypy
#   ./do bench NAME [ARGUMENTS]    run benchmarks/NAME.py beside its peers
set -eu
root=$(cd "$(dirname "$0")" && pwd)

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
cd "$root"
case $task in
test)
    python_with tests tests/requirements.txt
    cargo build --release --locked --workspace
    cargo test --release --locked --workspace
    pytest "$@"
    ;;
lint)
    python_with tests tests/requirements.txt
    cargo fmt --all --check
    cargo clippy --locked --workspace --all-targets -- -D warnings
    ruff check .
    ruff format --check .
    mypy
    ;;
bench)
    name=${1:?name a benchmark: $(cd benchmarks && ls ./*.py)}
    shift
    python_with benchmarks benchmarks/requirements.txt
    cargo build --release --locked --bins --examples
    python "benchmarks/$name.py" "$@"
    ;;
*)
    sed -n '2,/^set /s/^# \{0,1\}//p' "$root/do" >&2
    exit 2
    ;;
esac
