# Commits, repacks and verifies a repository, then checks it out afresh. Arguments: git, a seed, a size.
set -eu
program=$1 seed=$2 size=$3
# Explicit folders keep git from looking for a repository above this one.
export GIT_DIR=.git GIT_WORK_TREE=. GIT_CONFIG_NOSYSTEM=1
repo() { "$program" -c user.name=fscheck -c user.email=fscheck@example.invalid -c gc.auto=0 -c maintenance.auto=false "$@"; }

repo -c init.defaultBranch=main init -q
for round in $(seq "$size"); do
    mkdir -p "tree/$round"
    for file in 1 2 3 4; do
        seq "$((seed + round))" "$file" "$((seed + 5000))" >"tree/$round/$file"
    done
    echo "$round" >>tree/history
    repo add tree
    repo commit -q -m "Round $round"
done
repo fsck --full --strict
repo repack -a -d -q
repo fsck --full --strict

before=$(cksum tree/history tree/*/*)
rm -r tree
repo checkout -q -- tree
[ "$(cksum tree/history tree/*/*)" = "$before" ] || { echo "wrong data: the checkout is not what was committed"; exit 1; }
[ "$(repo rev-list --count HEAD)" = "$size" ] || { echo "wrong data: commits are missing"; exit 1; }
