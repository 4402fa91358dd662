#!/usr/bin/env bash
# Runs Apache Iceberg's REST Compatibility Kit against a running catalog.
#
#   run.sh http://127.0.0.1:8181
#   run.sh http://127.0.0.1:8181 warehouse=demo token=secret
#   ONLY='testRegisterTable|testUUIDValidation' run.sh http://127.0.0.1:8181
#   run.sh --fetch
#
# KEY=VALUE pairs become system properties, all of which the kit hands to its
# REST client. Client settings take no prefix (warehouse, token, credential);
# the kit's own switches keep theirs (rck.overrides-requested-location).
#
# ONLY is a pattern for method names. Pick table tests or view tests, not both,
# because of the leftovers described next.
#
# Start from an empty catalog: the kit aborts if it finds a namespace called
# ns, newdb, ns1, ns2 or other_ns, and each test leaves its own behind.
# Some tests ask for table locations under file:/tmp/ns and file:/tmp/newdb.
#
# JUnit XML goes to $REPORTS, if that is set. Exits 0 only if tests ran
# and none failed. Needs Java 17 or later and, on the first run, Maven.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
source "$here/../cache.sh"

need_java
target=$(maven_project "$here")
[[ ${1:-} == --fetch ]] && exit
if (($# < 1)); then
  echo "usage: $0 CATALOG_URI [KEY=VALUE...]" >&2
  exit 2
fi

properties=(-Drck.local=false -Drck.requires-namespace-create=true "-Duri=$1")
shift
for pair in "$@"; do
  properties+=("-D$pair")
done

kit=org.apache.iceberg.rest.RESTCompatibilityKit
selection=(--select-class "${kit}Suite")
if [[ -n ${ONLY:-} ]]; then
  selection=(--select-class "${kit}CatalogTests" --select-class "${kit}ViewCatalogTests"
    --include-methodname ".*#($ONLY)")
fi

# shellcheck disable=SC2086
exec java ${JAVA_OPTS:-} -Dorg.slf4j.simpleLogger.defaultLogLevel=warn "${properties[@]}" \
  -cp "$target/dependency/*" org.junit.platform.console.ConsoleLauncher execute \
  "${selection[@]}" --fail-if-no-tests --disable-banner --disable-ansi-colors \
  --details=tree ${REPORTS:+--reports-dir "$REPORTS"}
