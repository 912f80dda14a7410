"""The inputs of the programs from Debian's packages. Each is the same on every machine."""

import json
import random
from collections.abc import Callable

WORDS = 5000

QUERIES = """\
CREATE TABLE items(id INTEGER PRIMARY KEY, kind INTEGER, name TEXT);
WITH RECURSIVE numbers(n) AS (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < 250000)
INSERT INTO items SELECT n, n * 7919 % 1009, printf('item %d', n * 104729 % 100003) FROM numbers;
CREATE INDEX by_name ON items(name);
SELECT kind, count(*), sum(id), min(name) FROM items GROUP BY kind;
SELECT count(*), sum(id) FROM items WHERE name BETWEEN 'item 2' AND 'item 7';
"""


def words(count: int) -> list[str]:
    """As frequent as those of a language, by Zipf's law."""
    chance = random.Random(1)
    vocabulary = ["".join(chance.choices("etaoinshrdlucmfw", k=chance.randint(2, 9))) for _ in range(WORDS)]
    return chance.choices(vocabulary, [1 / rank for rank in range(1, WORDS + 1)], k=count)


def records(count: int) -> str:
    names = enumerate(words(count))
    return json.dumps([{"name": name, "id": n, "share": n / count, "parts": [n % 7, name[:2]]} for n, name in names])


INPUTS: dict[str, Callable[[], str]] = {
    "long.txt": lambda: " ".join(words(1_200_000)),
    "medium.txt": lambda: " ".join(words(700_000)),
    "short.txt": lambda: " ".join(words(100_000)),
    "queries.sql": lambda: QUERIES,
    "records.json": lambda: records(40_000),
}
