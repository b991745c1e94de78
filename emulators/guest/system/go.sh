#!/bin/sh
# Starts the Go program of its own name. Software emulation runs plain instructions faster than the vector, AES and
# string ones that Go would choose, and signals are dear.
GODEBUG=cpu.all=off,asyncpreemptoff=1 exec "/bin/${0##*/}" "$@"
