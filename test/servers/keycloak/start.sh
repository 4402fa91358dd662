#!/usr/bin/env bash
# Runs a throwaway Keycloak on 127.0.0.1, in the foreground, with the realm in realm.json.
# The script's process becomes the JVM, so its id is the one to signal.
#
#   start.sh DATA_DIR PORT
#   start.sh --fetch
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
source "$here/../cache.sh"

version=26.7.3
need_java

# Its build step takes most of a minute, so it is done once.
unpack() {
  local download
  download=$(cached "keycloak-dist-$version" copy_maven_jar "org.keycloak:keycloak-quarkus-dist:$version:zip") &&
    python3 -m zipfile --extract "$download"/*.zip "$1" &&
    sh "$1/keycloak-$version/bin/kc.sh" build --db=dev-file
}

export JAVA_OPTS_APPEND="-XX:TieredStopAtLevel=1 -Xmx768m -Djava.net.preferIPv4Stack=true"
home=$(cached "keycloak-$version" unpack)/keycloak-$version
[[ ${1:-} == --fetch ]] && exit
data=${1:?usage: start.sh DATA_DIR PORT | --fetch} port=${2:?no port given}

mkdir -p "$data"
cp -R "$home" "$data/keycloak"
mkdir -p "$data/keycloak/data/import"
cp "$here/realm.json" "$data/keycloak/data/import/data-realm.json"
exec sh "$data/keycloak/bin/kc.sh" start --optimized --import-realm --cache=local \
  --http-enabled=true --http-host=127.0.0.1 --http-port="$port" --hostname="http://127.0.0.1:$port"
