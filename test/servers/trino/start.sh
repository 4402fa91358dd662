#!/usr/bin/env bash
# Runs one Trino node on 127.0.0.1, in the foreground, with only its Iceberg connector.
# The script's process becomes the JVM, so its id is the one to signal.
#
#   start.sh DATA_DIR PORT CATALOG.properties
#   start.sh --fetch
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
source "$here/../cache.sh"

bin=$(conda_package trino-server 434)
[[ ${1:-} == --fetch ]] && exit
data=${1:?usage: start.sh DATA_DIR PORT CATALOG.properties | --fetch} port=${2:?no port given} catalog=${3:?no catalog given}
trino=$bin/../opt/trino-server

mkdir -p "$data/etc/catalog" "$data/plugin"
cp "$catalog" "$data/etc/catalog/"
cd "$data"
ln -s "$trino/plugin/iceberg" plugin/
cat >etc/config.properties <<END
node.environment=test
node.bind-ip=127.0.0.1
node.internal-address=127.0.0.1
http-server.http.port=$port
http-server.log.enabled=false
discovery.uri=http://127.0.0.1:$port
END

exec "$bin/java" -Xmx2g -XX:TieredStopAtLevel=1 -Djdk.attach.allowAttachSelf=true -Dconfig=etc/config.properties \
  -cp "$trino/lib/*" io.trino.server.TrinoServer
