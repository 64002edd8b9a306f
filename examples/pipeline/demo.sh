#!/bin/sh
# Start two nodes in a temporary home, run a pipeline on them, show the result, and stop.
set -eu
here=$(cd "$(dirname "$0")" && pwd)
scratch=$(mktemp -d)
export HEADWAY_HOME="$scratch/home"
trap 'headway down --cancel; rm -rf "$scratch"' EXIT
cd "$scratch"

for part in 1 2 3 4 5 6 7 8; do
    seq $((part * 50000)) >"part-$part.txt"
done

headway up --nodes 2 --cpus 2
counting=$(headway submit --name count --array 1-8 "$here/count.sh")
summing=$(headway submit --name sum --after "$counting" "$here/sum.sh")
headway wait "$summing"

headway jobs --all --tasks
echo
headway logs "$summing"
