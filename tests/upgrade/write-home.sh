#!/bin/sh
# How home-0.1 was made: write-home.sh BIN TARGET, as root, where BIN has that release's `headway`.
# Each release adds a home of its own, and none is ever changed. Its keys are of no other cluster.
set -eu
if [ $$ != 1 ]; then
    exec unshare --uts --net --mount --pid --fork --mount-proc \
        env -i PATH="$(realpath "$1"):/usr/bin:/bin" sh "$0" "$1" "$(realpath "$2")"
fi
hostname lab
mount -t tmpfs tmpfs /srv
export HEADWAY_HOME=/srv/home
mkdir /srv/home
cd /srv
ln -s "$(command -v headway)" headway
printf '[history]\nkeep = "36500d"\n' > home/headway.toml
headway up --name n1 --cpus 4 --memory 4G
submit() { env -i HEADWAY_HOME=/srv/home PATH=/usr/bin:/bin /srv/headway submit --chdir / --output /dev/null "$@"; }
blocked='touch /srv/$HEADWAY_JOB_ID; while [ ! -e /srv/gate$HEADWAY_JOB_ID ]; do sleep 0.1; done'

submit --name completed -- true
submit --name failed -- sh -c 'exit 3'
headway wait 1 2 || true
submit --name in-the-spool -- sh -c "$blocked; exit 7"
submit --name lost --no-rerun -- sh -c "$blocked"
submit --name rerun -- sh -c "[ \$HEADWAY_ATTEMPT = 2 ] || { $blocked; }"
printf '#!/bin/sh\ntest "$WORD $1" = "kept too"\n' > script
submit --name held --hold --env WORD=kept --memory 100M --time 1h script too
submit --name dependent --after 6 --array 1-3 -- true
until [ -e 3 ] && [ -e 4 ] && [ -e 5 ]; do sleep 0.1; done

# Job 3 ends while the daemons are down. Then the machine goes off, with 4 and 5 running.
headway down
touch gate3
sleep 2
cd home
find . -type f \( -name headway.toml -o -name up.json -o -name headway.db -o -name identity.json \
    -o -name incarnation -o -name journal \) -exec cp --parents --target-directory="$2" {} +
