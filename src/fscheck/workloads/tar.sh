# Packs a tree, unpacks it and compares the two. Arguments: tar, a seed, a size.
set -eu
program=$1 seed=$2 size=$3
content() { seq "$seed" "$((seed + $1 * 3000))"; }

mkdir original copy
for number in $(seq "$size"); do
    mkdir -p "original/$number/with space/empty"
    content "$number" >"original/$number/with space/data"
    : >"original/$number/nothing"
done
ln -s "1/with space/data" original/symbolic
ln original/1/nothing original/hard
chmod 750 original/1/nothing

"$program" -C original -cf archive.tar .
"$program" -C copy -xpf archive.tar
for number in $(seq "$size"); do
    content "$number" | cmp - "copy/$number/with space/data" || { echo "wrong data: a file changed on the way"; exit 1; }
done
listing() { cd "$1" && find . -type f -exec stat -c '%n %a %s %Y' {} + -o -type l -exec readlink {} + -o -print; }
# Apart from the comparison, or two listings that fail would be equal.
packed=$(listing original)
unpacked=$(listing copy)
packed=$(echo "$packed" | sort)
unpacked=$(echo "$unpacked" | sort)
[ "$packed" = "$unpacked" ] || { echo "names, modes, sizes or times differ after unpacking"; exit 1; }
