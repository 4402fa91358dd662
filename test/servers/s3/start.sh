#!/usr/bin/env bash
# Runs a throwaway SeaweedFS on 127.0.0.1, in the foreground. Its S3 keys are in identities.json.
#
#   start.sh DATA_DIR S3_PORT MASTER_PORT VOLUME_PORT FILER_PORT
#   start.sh --fetch
#
# It also listens 10000 above each port.
set -euo pipefail
here=$(cd "$(dirname "$0")" && pwd)
source "$here/../cache.sh"

bin=$(conda_package seaweedfs 4.18)
[[ ${1:-} == --fetch ]] && exit
if (($# != 5)); then
  echo "usage: start.sh DATA_DIR S3_PORT MASTER_PORT VOLUME_PORT FILER_PORT | --fetch" >&2
  exit 2
fi

mkdir -p "$1"
cd "$1"
# Every bucket has volumes of its own: grow them one at a time, not seven. They start empty.
export WEED_MASTER_VOLUME_GROWTH_COPY_1=1
"$bin/weed" -logtostderr=true server -dir="$PWD" -ip=127.0.0.1 -ip.bind=127.0.0.1 \
  -master.port="$3" -master.peers=none -master.telemetry=false -master.volumeSizeLimitMB=256 \
  -volume.port="$4" -volume.max=1000 -volume.minFreeSpace=64MiB -volume.preStopSeconds=0 &
storage=$!
# A filer inside "weed server" is redirected to the master's full address. When that reconnection
# overtakes the disconnection, release 4.18 spins on every core for good. This one is given the full address.
"$bin/weed" -logtostderr=true filer -defaultStoreDir="$PWD" -ip=127.0.0.1 -ip.bind=127.0.0.1 \
  -master="127.0.0.1:$3.$(($3 + 10000))" -port="$5" \
  -s3 -s3.ip.bind=127.0.0.1 -s3.port="$2" -s3.port.iceberg=0 -s3.config="$here/identities.json" &
filer=$!
trap 'kill $storage $filer 2>/dev/null' EXIT
wait -n
