#!/usr/bin/env bash
# Runs a throwaway MySQL on 127.0.0.1, in the foreground. User root has no password.
#
#   start.sh DATA_DIR PORT
#   start.sh --fetch
#
# It syncs to disk, and keeps a binary log, only when REPRIEVE_TEST_DURABLE=1.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
source "$here/../cache.sh"

bin=$(conda_package mysql-server 9.6.0)
[[ ${1:-} == --fetch ]] && exit
data=${1:?usage: start.sh DATA_DIR PORT | --fetch} port=${2:?no port given}

mkdir -p "$data"
cd "$data"
options=(--no-defaults --datadir="$PWD")
if ((EUID == 0)); then
  chown nobody .
  options+=(--user=nobody)
fi
if [[ ${REPRIEVE_TEST_DURABLE:-} != 1 ]]; then
  options+=(--skip-log-bin --innodb-flush-method=nosync --innodb-flush-log-at-trx-commit=2 --innodb-doublewrite=OFF)
fi

"$bin/mysqld" "${options[@]}" --initialize-insecure
exec "$bin/mysqld" "${options[@]}" --bind-address=127.0.0.1 --port="$port" --socket=mysql.sock --mysqlx=OFF \
  --max-connections=300 --innodb-buffer-pool-size=128M
