#!/bin/sh
# Runs once every task of count.sh has completed.
set -eu
total=0
for file in part-*.count; do
    total=$((total + $(cat "$file")))
done
echo "$total lines in $(ls part-*.txt.gz | wc -l) compressed files"
