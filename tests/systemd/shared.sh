#!/bin/bash
# Run in the guest: a cluster for every user under system units, with stand-ins for three GPUs.
headway=$1
export HOME=~
set -euo pipefail
trap 'echo "FAILED at line $LINENO"; journalctl -n 40 --no-pager' ERR

check() { "${@:2}" || { echo "NOT SO: $1" && false; }; echo "$1"; }
await() { for _ in $(seq 600); do "$@" 2>/dev/null && return; sleep 0.5; done; return 1; }
says() { local said; said=$("${@:2}" 2>&1) || true; [[ $said == *"$1"* ]] || ! echo "$said" >&2; }

# No driver has these numbers. So a card that a job may open gives ENXIO, and any other EPERM.
cc -w -shared -fPIC -DSTATE='"/run"' "${0%/*}/../agent/nvml.c" -o /usr/lib/libnvidia-ml.so.1
for minor in 0 1 2; do mknod -m 666 "/dev/nvidia$minor" c 195 "$minor"; done
mkdir -m 1777 /var/tmp/work && cd /var/tmp/work
cat >cards <<'CARDS'
#!/bin/sh
seen=$CUDA_VISIBLE_DEVICES && export CUDA_VISIBLE_DEVICES=0,1,2
echo "$(id -un) sees [$seen] and opens [$(cat /dev/nvidia[0-2] 2>&1 |
    sed -n 's/.*nvidia\(.\): No such device.*/\1/p' | xargs)]"
CARDS
chmod +x cards
useradd --create-home bob
for path in "$headway" "$(realpath "${headway%/*}/python")"; do
    while path=${path%/*} && [[ $path ]]; do chmod o+x "$path"; done
done
bob() { setpriv --reuid bob --regid bob --init-groups --reset-env "$headway" "$@"; }
is_run_by() { [[ $(stat -c %U "/proc/$(systemctl show --value -p MainPID "$2")") == "$1" ]]; }

printf '%s\n' '[cluster]' 'node_timeout = "5m"' >settings.toml
"$headway" up --shared --name s --cpus 4 --memory 1G
"$headway" config apply settings.toml
"$headway" service install
check "the controller has given up root" is_run_by headway headway-controller

job=$(bob submit --gpus t4:1 --output first -- bash -c \
    './cards; echo >> runs; until [ -e gate ]; do sleep 1; done; ./cards; exit 7')
await test -e runs
check "a job opens its own card alone" says "bob sees [0] and opens [2]" cat first
check "both restart while it runs" systemctl restart headway-{controller,agent-s}
await says " up " bob nodes
check "another opens the other two" says "sees [0,1] and opens [0 1]" bob run --gpus 2 -- ./cards
check "a job without a card opens none" says "sees [] and opens []" bob run -- ./cards
bob wait "$(bob submit --array 1-4 --output 'task-{index}' -- ./cards)" 2>&1 | cat
check "nor does an array's task" test "$(sort -u task-*)" = "bob sees [] and opens []"
check "a step opens its job's" says "sees [0] and opens [2]" bob shell "$job" -- ./cards
check "a job ends at its memory limit" says out_of_memory \
    bob run --memory 50M -- bash -c 'x=$(head -c 200M /dev/zero | tr "\0" x)'
check "doctor finds no problem, for root" "$headway" doctor
check "or for a user" bob doctor

"$headway" service remove
"$headway" up
touch gate
bob wait "$job" 2>&1 | cat || true
check "the first job was fenced to its end" \
    test "$(uniq -c first | xargs)" = "2 bob sees [0] and opens [2]"
check "and its exit code is known" says '"exit_code": 7' bob show "$job" --json
"$headway" down
echo "every check has passed"
