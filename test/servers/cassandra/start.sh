#!/usr/bin/env bash
# Runs one throwaway Cassandra node on 127.0.0.1, in the foreground.
#
#   start.sh DATA_DIR CQL_PORT STORAGE_PORT
#   start.sh --fetch
#
# Environment: CASSANDRA_VERSION, JAVA_OPTS. Needs Maven and Java 17.
# System tables are not flushed, so use a new DATA_DIR for each start.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
source "$here/../cache.sh"

need_java
lib=$(maven_project "$here" -Dcassandra.version="${CASSANDRA_VERSION:-4.1.10}")/dependency
[[ ${1:-} == --fetch ]] && exit
data=${1:?usage: start.sh DATA_DIR CQL_PORT STORAGE_PORT | --fetch} cql_port=${2:?no CQL port given}
storage_port=${3:?no storage port given}
mkdir -p "$data"

# Cassandra sizes each prepared statement by reflection, and 4.1 predates Java 17's closed modules:
# with a package left closed, an occasional PREPARE fails. So open all of java.base.
opens=$(java --describe-module java.base |
  sed -nE 's#^(exports|qualified exports|contains) ([^ ]+).*#--add-opens=java.base/\2=ALL-UNNAMED#p')

# No JMX port is set, so none is opened.
# shellcheck disable=SC2086
exec java -Xms512m -Xmx1536m -XX:+UseSerialGC -XX:TieredStopAtLevel=1 -XX:+ExitOnOutOfMemoryError \
  $opens -javaagent:"$(ls "$lib"/jamm-*.jar)" \
  -Dlogback.configurationFile="$here/logback.xml" \
  -Dcassandra.config="file://$here/cassandra.yaml" \
  -Dcassandra.storagedir="$data" \
  -Dcassandra.triggers_dir="$data" \
  -Dcassandra.native_transport_port="$cql_port" \
  -Dcassandra.storage_port="$storage_port" \
  -Dcassandra-foreground=yes \
  -Dcassandra.skip_wait_for_gossip_to_settle=0 \
  -Dcassandra.ring_delay_ms=0 \
  -Dcassandra.unsafesystem=true \
  -Dcassandra.test.flush_local_schema_changes=false \
  ${JAVA_OPTS:-} -cp "$lib/*" org.apache.cassandra.service.CassandraDaemon
