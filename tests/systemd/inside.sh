#!/bin/bash
# Run in the guest that guest.sh starts: system units for root, then user units for another user.
set -euo pipefail
headway=$1 scope=${2:---system}
export HEADWAY_HOME="/var/tmp/$(id -un) 100%/home" HOME=~
trap 'echo "FAILED at line $LINENO"; journalctl -n 40 --no-pager' ERR

check() { "${@:2}"; echo "$scope: $1"; }
await() { for _ in $(seq 600); do "$@" 2>/dev/null && return; sleep 0.5; done; return 1; }
main_pid() { systemctl "$scope" show --value -p MainPID "$1"; }
has_new_pid() { [[ $(main_pid "$1") != @(0|$2) ]]; }
says() { [[ $("${@:2}" 2>&1) == *$1* ]]; }

mkdir -p "${HEADWAY_HOME%/*}" && cd "${HEADWAY_HOME%/*}"
printf '%s\n' '[cluster]' 'node_timeout = "5m"' >settings.toml
"$headway" up --name n --cpus 2 --memory 1G
"$headway" config apply settings.toml
"$headway" service install
check "the units are enabled" systemctl "$scope" -q is-enabled headway-{controller,agent-n}
check "the kernel enforces limits" says '"containment": "cgroup"' "$headway" nodes --json

job=$("$headway" submit --memory 200M -- bash -c \
    'ulimit -l > limits; ulimit -n >> limits; echo >> runs; until [ -e gate ]; do sleep 1; done; exit 7')
await test -e runs
if [[ $scope == --system ]]; then
    check "a job has the units' limits" test "$(xargs <limits)" = "unlimited 131072"
fi
check "both restart while a job runs" systemctl "$scope" restart headway-{controller,agent-n}
await says " up " "$headway" nodes
agent=$(main_pid headway-agent-n)
kill -KILL "$agent"
check "a killed agent is started again" await has_new_pid headway-agent-n "$agent"
check "a job ends at its memory limit" says out_of_memory \
    "$headway" run --memory 50M -- bash -c 'x=$(head -c 200M /dev/zero | tr "\0" x)'
check "doctor agrees" says "The kernel enforces memory limits." "$headway" doctor

"$headway" service remove
"$headway" up
touch gate
"$headway" wait "$job" || true
check "the job ran once through all this" test "$(wc -l <runs)" = 1
check "and its exit code is known" says '"exit_code": 7' "$headway" show "$job" --json
"$headway" down

if [[ $scope == --system ]]; then
    useradd --create-home ann
    for path in "$0" "$headway" "$(realpath "${headway%/*}/python")"; do
        while path=${path%/*} && [[ $path ]]; do chmod o+x "$path"; done
    done
    systemctl start "user@$(id -u ann)"
    setpriv --reuid ann --regid ann --init-groups --reset-env \
        env XDG_RUNTIME_DIR="/run/user/$(id -u ann)" bash "$0" "$headway" --user
    echo "every check has passed"
fi
