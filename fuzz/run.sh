#!/bin/bash
# Seeds the corpora from the project's own files, and fuzzes each target on one core. Stops at the first fault.
#   fuzz/run.sh SECONDS [TARGET]...
set -euo pipefail
cd "$(dirname "$0")/.."
seconds=$1
shift
fixtures=tests/fixtures zoo=tests/programs/zoo

# Without padding and libraries, most of a file is debug information.
link() { "$@" -shared -fPIC -nostdlib -Wl,-z,noseparate-code,-z,norelro; }
join() { cat "$1" <(printf '\0') "$2"; }

seed_config() { cp confs/*.conf "$corpus" && cp $fixtures/*/*.conf "$corpus"; }

seed_dwarf() {
    link gcc -g -O2 $zoo/zoo.c -o "$corpus/gcc"
    link gcc -gdwarf-4 -gz $zoo/zoo.c -o "$corpus/compressed"
    link clang -g -O1 $zoo/zoo.c -o "$corpus/clang"
    link g++ -g -O1 $zoo/zoo.cpp -o "$corpus/c++"
    link gfortran -g -J "$scratch" $zoo/zoo.f90 -o "$corpus/fortran"
    rustc -g -O --emit obj $zoo/zoo.rs -o "$scratch/zoo.o"
    link gcc "$scratch/zoo.o" -o "$corpus/rust"
}

seed_mi() {
    gcc -g $zoo/zoo.c -o "$scratch/zoo" -lm
    printf '%s\n' '-break-insert checkpoint' -break-list '-symbol-info-variables' '1-data-evaluate-expression "\t"' |
        gdb -q -nx -i=mi "$scratch/zoo" | split -l 1 - "$corpus/line-"
}

seed_old_logs() {
    find $fixtures -name '*flipvalue*' | while read -r log; do
        join <(head -9 $fixtures/legacy/summary-carolfi.log) "$log" >"$corpus/$(basename "${log%/*}")"
    done
}

seed_records() {
    for format in 1 2; do
        join $fixtures/format-$format/logs/_records/*/*/{header.json,runs.jsonl} >"$corpus/breakpoint-$format"
        # Only timed faults in counted bits reach the arithmetic of `compare`.
        sed -z 's/"inject_at": {[^}]*}/"inject_at": null/; s/"hit"/"population_bits"/g
            s/"max_relative_error":null/"max_relative_error":0.5/' "$corpus/breakpoint-$format" >"$corpus/timed-$format"
    done
    sed -z 's/"weight":1.0/"weight":0.25/; s/"attempt":1/"attempt":2/' "$corpus/timed-2" >"$corpus/weighted"
}

seed_suites() {
    grep -o '"[^"]*"' src/fscheck/suites/tests.rs | tr -d '"' | split -l 1 --filter 'sed "s/\\\\n/\n/g" >$FILE' - "$corpus/text-"
    printf 'open::a ok\nopen::b FAILED\n\twhy\nSummary: 2 total\n\0bogo-ops: 4\n' >"$corpus/pjdfstest"
    echo '{"name":"a","status":"failed","detail":"why","errors":1}' >"$corpus/probe"
}

scratch=$(mktemp -d)
trap 'rm -r "$scratch"' EXIT
# Overflow checks and debug assertions stay on. Sanitizers need a nightly compiler.
options=(--sanitizer none --codegen-units 16)
cargo fuzz build "${options[@]}"
for target in ${*:-$(cargo fuzz list)}; do
    corpus=fuzz/corpus/$target
    mkdir -p "$corpus"
    "seed_$target"
    # Debug information is never freed, so that target starts afresh now and then.
    [ "$target" = dwarf ] && runs=10000 || runs=-1
    end=$((SECONDS + seconds))
    while left=$((end - SECONDS)) && ((left > 0)); do
        TMPDIR=$scratch cargo fuzz run "${options[@]}" "$target" -- -max_total_time=$left -runs=$runs -timeout=10 \
            -rss_limit_mb=4096 -close_fd_mask=2 -verbosity=0 -print_final_stats=1
    done
done
