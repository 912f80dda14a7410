#!/bin/sh
# A job script as they usually are: it makes a folder, sets the environment, and starts the solver.
set -e
here=$(dirname "$0")
mkdir -p results
export LC_ALL=C
"$here/../build/nbody" "$@" >results/bodies.txt
