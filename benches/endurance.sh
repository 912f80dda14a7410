#!/bin/sh
# Shows the pace, memory and open descriptors of a long campaign of short runs, for each tenth of it.
#
#   benches/endurance.sh CAROLFI [RUNS]
set -eu
carolfi=$(realpath "$1")
runs=${2:-100000}
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
cc -g -O0 -static "$(dirname "$0")/../tests/programs/oracle.c" -o "$work/oracle"
cd "$work"
: > summary-carolfi.log
"$carolfi" run -i "$runs" -j 2 --set outputFile=out --set onlyVariables=kept,unused,guard \
    -- ./oracle 300000 out > table 2> said &
campaign=$!
trap 'kill $campaign; wait; exit 130' INT TERM

# One sample a line: runs so far, seconds, carolfi's CPU ticks, its KiB, its descriptors.
while kib=$(awk '/^VmRSS/ { print $2; found = 1 } END { exit !found }' "/proc/$campaign/status" 2> /dev/null); do
    echo "$(grep -c '^FI-' summary-carolfi.log || true) $(date +%s.%N)" \
        "$(awk '{ print $14 + $15 }' "/proc/$campaign/stat") $kib $(find "/proc/$campaign/fd" -type l | wc -l)"
    sleep 0.5
done > samples 2> /dev/null
wait $campaign || { cat said >&2; exit 2; }

awk -v runs="$runs" -v hertz="$(getconf CLK_TCK)" '
    NF == 5 && $1 > 0 && $1 < runs {
        t = int($1 * 10 / runs)
        if (!(t in first)) { first[t] = $1; start[t] = $2; ticks[t] = $3 }
        count[t] = $1 - first[t]; seconds[t] = $2 - start[t]; cpu[t] = ($3 - ticks[t]) / hertz
        if ($4 > kib[t]) kib[t] = $4
        if ($5 > open[t]) open[t] = $5
    }
    END {
        print "tenth  runs/s  CPU ms/run  peak MiB  descriptors"
        for (t = 0; t < 10; t++)
            if (count[t])
                printf "%5d  %6.0f  %10.2f  %8.1f  %11d\n", t + 1, count[t] / seconds[t], 1000 * cpu[t] / count[t],
                    kib[t] / 1024, open[t]
    }' samples
cat table
