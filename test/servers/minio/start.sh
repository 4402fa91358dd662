#!/usr/bin/env bash
# Runs a throwaway MinIO on 127.0.0.1, in the foreground. Unlike SeaweedFS, it has STS.
# Its keys are test and testsecret.
#
#   start.sh DATA_DIR PORT CONSOLE_PORT
#   start.sh --fetch
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
source "$here/../cache.sh"

bin=$(conda_package minio-server 2025.01.20.14.49.07)
[[ ${1:-} == --fetch ]] && exit
data=${1:?usage: start.sh DATA_DIR PORT CONSOLE_PORT | --fetch} port=${2:?no port given} console=${3:?no console port given}

mkdir -p "$data/objects"
# CI=on lets it use the disk that the system is on, and keeps its buffers small.
export MINIO_UPDATE=off MINIO_BROWSER=off MINIO_CALLHOME_ENABLE=off MINIO_CI_CD=on MINIO_ROOT_USER=test MINIO_ROOT_PASSWORD=testsecret
exec "$bin/minio" server "$data/objects" --certs-dir "$data/certs" --address "127.0.0.1:$port" --console-address "127.0.0.1:$console"
