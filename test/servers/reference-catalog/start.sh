#!/usr/bin/env bash
# Runs Apache Iceberg's reference REST catalog on 127.0.0.1, in the foreground.
# The script's process becomes the JVM, so its id is the one to signal.
#
#   start.sh 8181 wh jdbc:sqlite:catalog.db
#   start.sh 8181 wh 'jdbc:postgresql://127.0.0.1:5432/db?user=me' clients=16
#   start.sh --fetch
#
# KEY=VALUE pairs are JdbcCatalog properties. JAVA_OPTS goes to the JVM.
# A fair benchmark adds 'io-impl=LoopbackCatalog$PlainFiles'.
# Needs a JDK (17 or later) and, on the first run, Maven.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
source "$here/../cache.sh"

need_java
target=$(maven_project "$here")
[[ ${1:-} == --fetch ]] && exit
if (($# < 3)); then
  echo "usage: $0 PORT WAREHOUSE_DIR JDBC_URL [KEY=VALUE...]" >&2
  exit 2
fi

aws=
if [[ $* == *S3FileIO* ]]; then # The SDK is large, and only a benchmark needs it.
  aws=$(maven_jar org.apache.iceberg iceberg-aws-bundle 1.11.0)
fi

# shellcheck disable=SC2086
exec java ${JAVA_OPTS:-} -Dorg.slf4j.simpleLogger.defaultLogLevel=warn \
  -cp "$target/classes:$target/dependency/*${aws:+:$aws}" LoopbackCatalog "$@"
