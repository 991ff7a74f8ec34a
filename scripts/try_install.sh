#!/usr/bin/env bash
# Install the last commit as a wheel, and from git, each into a new environment outside the checkout. In each, check
# every example and run the demo. Then do the same for troth-light, as a wheel and from its folder: there, take the
# starter from init to replay, audit every recorded study, and see that a study with a model is refused.
# Usage: scripts/try_install.sh [--no-demo] [DIR]
# WAYS picks some of: wheel git light-wheel light-folder.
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

install_wheel() {
    "$bin/pip" wheel --quiet --no-deps --wheel-dir . "$1"
    wheel=$(echo troth*.whl)
    contents=$("$bin/python" -m zipfile --list "$wheel")
    grep -q '^troth/py.typed ' <<<"$contents"
    if grep /recorded/ <<<"$contents"; then
        echo "The wheel holds recorded studies." >&2
        exit 1
    fi
    echo "$wheel has $(wc -c <"$wheel") bytes."
    "$bin/pip" install --quiet "./$wheel"
}

expect() {
    local wanted=$1 code=0
    shift
    "$bin/troth" "$@" >output.txt 2>&1 || code=$?
    if [ $code != "$wanted" ] || grep -q Traceback output.txt; then
        cat output.txt >&2
        echo "troth $* exited with $code. It should give $wanted, and no traceback." >&2
        exit 1
    fi
}

try_light() {
    if "$bin/pip" list --format freeze | grep -iE '^(torch|transformers|huggingface.hub)=='; then
        echo "troth-light brought a model library." >&2
        exit 1
    fi
    expect 0 keygen pi
    expect 0 keygen runner
    expect 0 try starter
    expect 0 freeze starter --key pi --runner runner.pub
    expect 5 run starter --key runner
    expect 0 approve starter --key pi --yes
    expect 0 run starter --key runner
    expect 0 audit starter --trust pi.pub --key pi --replay
    for recorded in "$stage"/source/specs/*/recorded; do
        expect 0 audit "$recorded/study.zip" --trust "$recorded/pi.pub"
    done
    recorded=$stage/source/specs/nicknames/recorded
    expect 2 audit "$recorded/study.zip" --trust "$recorded/pi.pub" --replay
    expect 2 try nicknames
    expect 2 freeze nicknames --key pi --runner runner.pub
}

for way in ${WAYS:-wheel git light-wheel light-folder}; do
    bin=$work/$way/bin
    "${PYTHON:-python3}" -m venv "$work/$way"
    mkdir "$stage/$way"
    cd "$stage/$way"
    if [[ $way != light-* ]]; then
        "$bin/pip" install --quiet "$(grep '^torch==' "$stage/source/requirements-dev.txt")"
    fi
    "$bin/pip" uninstall --quiet --yes troth troth-light 2>/dev/null
    case $way in
    wheel) install_wheel "$stage/source" ;;
    git) "$bin/pip" install --quiet "git+file://$repo" ;;
    light-wheel) install_wheel "$stage/source/packaging/light" ;;
    light-folder) "$bin/pip" install --quiet "$stage/source/packaging/light" ;;
    *) echo "No such way: $way." >&2 && exit 2 ;;
    esac
    "$bin/troth" --version
    for contract in "$stage"/source/{troth/templates,specs}/*/contract.yaml; do
        example=$(basename "$(dirname "$contract")")
        "$bin/troth" init "$example" --example "$example" >/dev/null
        "$bin/troth" check "$example" | sed -n 1p
    done
    if [[ $way == light-* ]]; then
        try_light
    elif $demo; then
        "$bin/troth" demo
    fi
    echo "Passed: $way"
done
if [ $# = 0 ]; then
    rm -rf "$work"
fi
