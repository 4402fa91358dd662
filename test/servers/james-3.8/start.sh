#!/usr/bin/env bash
# Runs James's IMAP server on 127.0.0.1, in the foreground, against a running Cassandra.
#
#   start.sh [--name=value ...]   start; prints "READY port". Options: see JamesDriver.java
#   start.sh --extension=JAR      start with Reprieve's extension, which extension.sh builds
#   start.sh --fetch              only download and compile
#
# Environment: JAVA_OPTS. Needs Maven and Java 17.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
source "$here/../cache.sh"

need_java
target=$(maven_project "$here")
[[ ${1:-} == --fetch ]] && exit

# shellcheck disable=SC2086
exec java -Xmx768m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 \
  -Dorg.slf4j.simpleLogger.defaultLogLevel=warn \
  ${JAVA_OPTS:-} -cp "$target/classes:$target/dependency/*" reprieve.JamesDriver \
  --listeners="$here/../../../extension/james/listeners.xml" "$@"
