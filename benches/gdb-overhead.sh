#!/bin/bash
# Shows what the gdb engine adds to each run: with a local program, through gdbserver, and with a new GDB each time.
#
#   benches/gdb-overhead.sh CAROLFI [RUNS]
set -eu
carolfi=$(realpath "$1")
runs=${2:-100}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cc -g -O0 "$(dirname "$0")/../tests/programs/oracle.c" -o "$work/oracle"
cd "$work"
TIMEFORMAT='%R %U %S'

native=$({ time for _ in $(seq "$runs"); do ./oracle 20000000 out; done; } 2>&1)
printf '%-10s %16s %15s\n' target 'added wall (s)' 'added CPU (s)'
measure() {
    # Every run is masked, so it lasts as long as a native one. The baseline and the redrawn moments count as overhead.
    printf '[s]\nengine = gdb\noutputFile = out\nonlyVariables = unused\ngdbInitStrings = %s\n' \
        "file oracle; set args 20000000 out; $2" > a.conf
    spent=$({ time "$carolfi" -c a.conf -i "$runs" -j 1 --seed 1 > said 2>&1; } 2>&1) || { cat said >&2; exit 2; }
    echo "$1 $spent $native" | awk -v runs="$runs" \
        '{ printf "%-10s %16.3f %15.3f\n", $1, ($2 - $5) / runs, ($3 + $4 - $6 - $7) / runs }'
}
measure local ''
measure gdbserver 'target extended-remote | gdbserver --multi -; set remote exec-file ./oracle'
measure new-gdb 'echo'
