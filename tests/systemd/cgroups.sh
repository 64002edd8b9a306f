#!/bin/bash
# Run in the guest, whose kernel has cgroup v2 alone: the agent's tests that need that.
set -euo pipefail
export HEADWAY_TEST_CGROUP=/sys/fs/cgroup/tests HEADWAY_TEST_DEADLINE=200
mkdir "$HEADWAY_TEST_CGROUP"
echo +memory | tee {/sys/fs/cgroup,"$HEADWAY_TEST_CGROUP"}/cgroup.subtree_control >/dev/null
cd "${0%/*}/../.."
"${1%/*}/pytest" --color=no --verbose --timeout=0 tests/agent/test_cgroups.py
echo "every check has passed"
