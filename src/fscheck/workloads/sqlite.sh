# Four processes write to one database in WAL mode. Arguments: sqlite3, a seed, a size.
set -eu
program=$1 seed=$2 rows=$(($3 * 5))
# Waiting for a lock is no failure, however slow the machine: the step's time limit catches a deadlock.
sql() { "$program" -init /dev/null -batch -bail -cmd '.timeout 2000000000' test.db "$@"; }

mode=$(sql 'PRAGMA journal_mode = WAL')
[ "$mode" = wal ] || { echo "WAL mode is not available: the journal mode is $mode"; exit 1; }
sql 'CREATE TABLE log (writer, turn UNIQUE, data); CREATE TABLE counter (turn); INSERT INTO counter VALUES (0)'

writers=
for writer in 1 2 3 4; do
    for row in $(seq "$rows"); do
        echo "BEGIN IMMEDIATE; UPDATE counter SET turn = turn + 1;
              INSERT INTO log SELECT $writer, turn, zeroblob(($seed + $row * 977) % 9000) FROM counter; COMMIT;"
    done | sql &
    writers="$writers $!"
done
failed=0
for writer in $writers; do
    wait "$writer" || failed=1
done
[ "$failed" = 0 ]

found=$(sql 'SELECT count(*), max(turn), (SELECT * FROM pragma_integrity_check) FROM log')
[ "$found" = "$((rows * 4))|$((rows * 4))|ok" ] || { echo "wrong data: $((rows * 4)) commits gave $found"; exit 1; }
