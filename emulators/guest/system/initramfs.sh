#!/bin/busybox sh
# The initramfs's /init: loads the drivers and moves to the disk, which holds everything else.
set -eu
/bin/busybox --install -s /bin
mkdir -p /dev /proc /sys /disk
mount -t devtmpfs dev /dev
mount -t proc proc /proc
mount -t sysfs sys /sys

for module in /modules/*; do
    insmod "$module"
done
until root=$(findfs LABEL=stand-in 2>/dev/null); do
    sleep 0.2
done
mount -t ext4 -o noatime "$root" /disk
for folder in dev proc sys; do
    mkdir -p /disk/$folder
    mount --move /$folder /disk/$folder
done
exec switch_root /disk /init
