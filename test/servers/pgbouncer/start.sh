#!/usr/bin/env bash
# Runs PgBouncer in transaction mode on 127.0.0.1, in the foreground. It asks for no password.
#
#   start.sh DATA_DIR PORT 'host=HOST port=PORT user=USER'
#   start.sh --fetch
#
# It takes the program on PATH, or else unpacks Debian's package, since installing that starts a service.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
source "$here/../cache.sh"

download() {
  local libraries
  # These two are not in a minimal Debian, and their names differ between releases.
  mapfile -t libraries < <(apt-cache depends pgbouncer | awk '/Depends: lib(c-?ares|event)/ { print $2 }')
  apt-get -qq download pgbouncer "${libraries[@]}"
}

unpack() (
  need apt-get "install PgBouncer" && mkdir -p "$1" && cd "$1" || exit
  download || { locked apt apt-get -qq update && download; } || exit
  for package in *.deb; do dpkg-deb --extract "$package" . || exit; done
)

if ! program=$(type -P pgbouncer); then
  folder=$(cached pgbouncer unpack)
  program=$folder/usr/sbin/pgbouncer
  LD_LIBRARY_PATH=$(printf '%s:' "$folder"/usr/lib/*-linux-*)
  export LD_LIBRARY_PATH=${LD_LIBRARY_PATH%:}
fi
[[ ${1:-} == --fetch ]] && exec "$program" --version >&2
data=${1:?usage: start.sh DATA_DIR PORT TARGET | --fetch} port=${2:?no port given} target=${3:?no target given}

mkdir -p "$data"
# With few connections to the server, taken in turn, whatever relies on a session soon breaks.
cat >"$data/pgbouncer.ini" <<INI
[databases]
* = $target
[pgbouncer]
listen_addr = 127.0.0.1
listen_port = $port
unix_socket_dir =
auth_type = any
pool_mode = transaction
default_pool_size = 3
server_round_robin = 1
max_client_conn = 200
log_connections = 0
log_disconnections = 0
INI
options=()
((EUID != 0)) || options=(--user=nobody) # PgBouncer refuses to run as root.
exec "$program" "${options[@]}" "$data/pgbouncer.ini"
