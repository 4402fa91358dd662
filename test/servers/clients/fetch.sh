#!/usr/bin/env bash
# Fetches a client that the tests drive, and prints its path.
#
#   fetch.sh python      a Python with PyIceberg, DuckDB and PySpark
#   fetch.sh dbt         dbt with its DuckDB adapter, apart because it needs older libraries
#   fetch.sh spark-jar   Iceberg's runtime for that Spark
#   fetch.sh spark-aws-jar   what that runtime needs to reach S3
#   fetch.sh chromium    the browser on PATH, or else, as root, Debian's package
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
source "$here/../cache.sh"

# install_python REQUIREMENTS FOLDER
install_python() {
  need python3 "install Python 3.11 or later" && python3 -m venv "$2" &&
    "$2/bin/pip" install --quiet --disable-pip-version-check --no-compile --requirement "$here/$1"
}

find_chromium() {
  type -P chromium || type -P chromium-browser || type -P google-chrome
}

install_chromium() {
  apt-get -qq update && DEBIAN_FRONTEND=noninteractive apt-get -qq install --no-install-recommends chromium
}

case ${1:-} in
python)
  folder=$(cached "python-$(digest "$here" requirements.txt)" install_python requirements.txt)
  echo "$folder/bin/python"
  ;;
dbt)
  folder=$(cached "dbt-$(digest "$here" dbt-requirements.txt)" install_python dbt-requirements.txt)
  echo "$folder/bin/dbt"
  ;;
spark-jar)
  need_java
  maven_jar org.apache.iceberg iceberg-spark-runtime-4.1_2.13 1.12.0
  ;;
spark-aws-jar)
  need_java
  maven_jar org.apache.iceberg iceberg-aws-bundle 1.12.0
  ;;
chromium)
  find_chromium && exit
  if ((EUID == 0)) && [[ -f /etc/debian_version ]]; then
    locked apt install_chromium >&2
  fi
  need chromium "install Chromium"
  find_chromium
  ;;
*)
  echo "usage: fetch.sh python | dbt | spark-jar | spark-aws-jar | chromium" >&2
  exit 2
  ;;
esac
