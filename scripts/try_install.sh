#!/usr/bin/env bash
# Install the last commit as a wheel, and from git, each into a new environment outside the checkout. In each, check
# every example and run the demo.
# Usage: scripts/try_install.sh [--no-demo] [DIR]
# DIR is kept, and a second run reuses its environments. Without it, a temporary folder is removed on success.
set -euo pipefail
repo=$(cd "$(dirname "$0")/.." && pwd)
demo=true
if [ "${1:-}" = --no-demo ]; then
    demo=false
    shift
fi
work=${1:-$(mktemp -d)}
mkdir -p "$work"
cd "$work"
work=$PWD
echo "Working in $work" >&2
unset PYTHONPATH

stage=$(mktemp -d "$work/run.XXXXXX")
git clone --quiet "$repo" "$stage/source"
for way in wheel git; do
    bin=$work/$way/bin
    "${PYTHON:-python3}" -m venv "$work/$way"
    "$bin/pip" install --quiet "$(grep '^torch==' "$stage/source/requirements-dev.txt")"
    "$bin/pip" uninstall --quiet --yes troth 2>/dev/null
    if [ $way = wheel ]; then
        "$bin/pip" wheel --quiet --no-deps --wheel-dir "$stage" "$stage/source"
        wheel=$(echo "$stage"/troth-*.whl)
        contents=$("$bin/python" -m zipfile --list "$wheel")
        grep -q '^troth/py.typed ' <<<"$contents"
        if grep /recorded/ <<<"$contents"; then
            echo "The wheel holds recorded studies." >&2
            exit 1
        fi
        echo "The wheel has $(wc -c <"$wheel") bytes."
        "$bin/pip" install --quiet "$wheel"
    else
        "$bin/pip" install --quiet "git+file://$repo"
    fi
    mkdir "$stage/$way"
    cd "$stage/$way"
    for contract in "$stage"/source/{troth/templates,specs}/*/contract.yaml; do
        example=$(basename "$(dirname "$contract")")
        "$bin/troth" init "$example" --example "$example" >/dev/null
        "$bin/troth" check "$example" | sed -n 1p
    done
    if $demo; then
        "$bin/troth" demo
    fi
    echo "Passed: $way"
done
if [ $# = 0 ]; then
    rm -rf "$work"
fi
