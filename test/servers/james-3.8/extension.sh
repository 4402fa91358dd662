#!/usr/bin/env bash
# Builds Reprieve's extension for James in the cache, as "make james-extension" does, and prints the
# path of the jar. A compiler warning fails the build.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
source "$here/../cache.sh"

project=$here/../../../extension/james
package() { mkdir "$1" && cp -R "$project"/{pom.xml,src} "$1" && maven --file "$1/pom.xml" compiler:compile jar:jar; }

need_java
folder=$(cached "james-extension-$(digest "$project" pom.xml src)" package)
echo "$folder/target/reprieve-james.jar"
