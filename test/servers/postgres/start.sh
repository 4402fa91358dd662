#!/usr/bin/env bash
# Runs a throwaway PostgreSQL on 127.0.0.1, in the foreground. User postgres has no password.
#
#   start.sh DATA_DIR PORT
#   start.sh --fetch
#
# It syncs to disk only when REPRIEVE_TEST_DURABLE=1.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
source "$here/../cache.sh"

bin=$(conda_package postgresql 18.6)
[[ ${1:-} == --fetch ]] && exit
data=${1:?usage: start.sh DATA_DIR PORT | --fetch} port=${2:?no port given}

mkdir -p "$data"
run=(env)
if ((EUID == 0)); then # PostgreSQL refuses to run as root.
  chown nobody "$data"
  run=(setpriv --reuid=nobody --regid="$(id -g nobody)" --clear-groups)
fi
fsync=off
[[ ${REPRIEVE_TEST_DURABLE:-} == 1 ]] && fsync=on

cd "$data"
"${run[@]}" "$bin/initdb" --pgdata=. --username=postgres --auth=trust --encoding=UTF8 --no-locale --no-sync
exec "${run[@]}" "$bin/postgres" -D . -p "$port" -c listen_addresses=127.0.0.1 -c unix_socket_directories= \
  -c max_connections=300 -c shared_buffers=128MB -c fsync=$fsync
