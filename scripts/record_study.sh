#!/usr/bin/env bash
# Record one real run of a study in specs/, with throwaway keys and an automatic sign-off.
# Usage: scripts/record_study.sh NAME [--model ID]
set -euo pipefail
name=$1
recorded=$(cd "$(dirname "$0")/../specs/$name" && pwd)/recorded
work=$(mktemp -d)
echo "Working in $work, which is kept if a step fails." >&2
cd "$work"

troth init study --example "$@"
troth keygen pi
troth keygen runner
troth freeze study --key pi --runner runner.pub
until troth run study --key runner; do
    test $? -eq 5
    troth approve study --key pi --yes
done
troth pack study study.zip
troth audit study.zip --trust pi.pub

mkdir -p "$recorded"
cp study.zip pi.pub study/report/report.md "$recorded"
rm -r "$work"
