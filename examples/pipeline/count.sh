#!/bin/sh
# One task of an array: count the lines of one file, and compress it.
set -eu
part="part-$HEADWAY_TASK_INDEX"
wc -l <"$part.txt" >"$part.count"
gzip "$part.txt"
