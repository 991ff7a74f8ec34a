#!/usr/bin/env bash
# Run the tests of models and module guards on the oldest torch that pyproject.toml allows, and on the newest that pip
# finds, each in an environment of its own. With pip's default builds of torch, each takes about 6 GB.
# Usage: scripts/test_torch_versions.sh DIR [PYTEST ARGUMENTS...]
# DIR keeps the environments for the next run. ENDS=oldest or ENDS=newest runs one of them.
set -euo pipefail
repo=$(cd "$(dirname "$0")/.." && pwd)
mkdir -p "${1:?Give a folder for the environments.}"
work=$(cd "$1" && pwd)
shift
cd "$repo"
unset PYTHONPATH
if [ $# = 0 ]; then
    set -- tests/running/test_{adapters,choices,digests,generation,private_calls,speedups,unusual_models}.py \
        tests/guards/test_{model_digest,own_loop,watched_module}.py
fi

range=$(sed -n 's/^ *"\(torch>=[^"]*\)",$/\1/p' pyproject.toml)
oldest=${range#torch>=}
failed=0
for end in ${ENDS:-oldest newest}; do
    case $end in
    oldest) torch="torch==${oldest%%,*}" ;;
    newest) torch=$range ;;
    *) echo "ENDS takes oldest and newest, not $end." >&2 && exit 2 ;;
    esac
    bin=$work/$end/bin
    "${PYTHON:-python3}" -m venv "$work/$end"
    "$bin/pip" install --quiet --no-compile --upgrade "$torch" pytest --editable ".[lora]"
    echo "== $end: $("$bin/pip" list --format freeze | grep -E '^(torch|transformers|peft)==' | xargs)"
    "$bin/pytest" -q "$@" || failed=1
done
exit $failed
