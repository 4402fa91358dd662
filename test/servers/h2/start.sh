#!/usr/bin/env bash
# Runs a throwaway H2 on 127.0.0.1, in the foreground, speaking PostgreSQL's wire protocol.
# The first connection to a database creates it, with that connection's user and password.
#
#   start.sh DATA_DIR PORT
#   start.sh --fetch
#
# Environment: H2_VERSION.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
source "$here/../cache.sh"

need_java
jar=$(maven_jar com.h2database h2 "${H2_VERSION:-2.5.252}")
[[ ${1:-} == --fetch ]] && exit
data=${1:?usage: start.sh DATA_DIR PORT | --fetch} port=${2:?no port given}

mkdir -p "$data"
exec java -Xmx768m -XX:+UseSerialGC -XX:+ExitOnOutOfMemoryError -Dh2.bindAddress=127.0.0.1 \
  -cp "$jar" org.h2.tools.Server -pg -pgPort "$port" -baseDir "$data" -ifNotExists
