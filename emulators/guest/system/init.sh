#!/bin/busybox sh
# The disk's /init. It stays as process 1 to reap orphans, and to keep the reason for a failure on the console.
/bin/busybox --install -s /bin
export PATH=/bin
mkdir -p /run /tmp /var
mount -t tmpfs run /run

talos-cloud-guest
echo "talos-cloud-guest ended with status $?"
exec sleep inf
