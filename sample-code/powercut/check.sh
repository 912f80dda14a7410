#!/bin/sh
# Runs in a crash state, with the promises made so far on standard input.
# The file must be absent or a whole version, and never older than the last promise.
file=${1:-state.json}
promised=none
while read -r label; do promised=$label; done

if [ -e "$file" ]; then found="'$(cat -v "$file")'"; else found=missing; fi
case "$promised $found" in
"none missing" | "none '{\"v\": "[12]"}'" | "v1 '{\"v\": "[12]"}'" | "v2 '{\"v\": 2}'") ;;
*)
    echo "$file is $found"
    exit 1
    ;;
esac
