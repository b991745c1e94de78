#!/bin/sh
# Answers `virsh --quiet --connect URI COMMAND` from the files COMMAND.err, all.err or COMMAND.out beside its link.
here=${0%/*}
for file in "$here/$4.err" "$here/all.err"; do
    if [ -e "$file" ]; then
        cat "$file" >&2
        exit 1
    fi
done
case $4 in
pool-dumpxml) echo "error: failed to get pool '$6'" >&2 && exit 1 ;;
net-dumpxml) echo "error: failed to get network '$6'" >&2 && exit 1 ;;
esac
[ ! -e "$here/$4.out" ] || cat "$here/$4.out"
