"""Counting each user's jobs for each thing that they use, in bounded memory however many things there are."""

import collections
import sqlite3
from typing import Counter, Dict, Iterable, Iterator, List, NamedTuple, Tuple

from .uses import TOPICS, Use

_MOST_IN_MEMORY = 100_000
# First by the number of users, so that one user's array does not outweigh all others.
_RANKING = """
    SELECT name, SUM(jobs) AS total, GROUP_CONCAT(user || ' ' || jobs, ' ') FROM {topic}
    GROUP BY name ORDER BY COUNT(DISTINCT user) DESC, total DESC, name
"""


class Ranked(NamedTuple):
    """A thing that so many `jobs` have used, with each user's number of them."""

    name: str
    jobs: int
    users: Dict[str, int]


class Tally:
    """The counts are kept in a database without a name, which SQLite moves to a temporary file once it is large."""

    def __init__(self) -> None:
        self._database = sqlite3.connect("")
        self._recent: Counter[Tuple[Use, int]] = collections.Counter()
        self._numbers: Dict[str, int] = {}
        for topic in TOPICS:
            self._database.execute(f"CREATE TABLE {topic} (name TEXT, user INTEGER, jobs INTEGER)")

    def add(self, uses: Iterable[Use], user: str) -> None:
        """Count one job of this user."""
        number = self._numbers.setdefault(user, len(self._numbers))
        recent = self._recent
        for use in uses:
            recent[use, number] = recent.get((use, number), 0) + 1
        if len(recent) > _MOST_IN_MEMORY:
            self._store()

    def ranked(self, topic: str) -> Iterator[Ranked]:
        """Give all that was used under a topic, the most widely used first."""
        self._store()
        names = list(self._numbers)
        for name, total, pairs in self._database.execute(_RANKING.format(topic=topic)):
            numbers = map(int, pairs.split())
            users: Dict[str, int] = {}
            for user, jobs in zip(numbers, numbers):
                users[names[user]] = users.get(names[user], 0) + jobs
            yield Ranked(name, total, users)

    def size(self, topic: str) -> int:
        """Give the number of different things that were used under a topic."""
        self._store()
        return int(self._database.execute(f"SELECT COUNT(DISTINCT name) FROM {topic}").fetchone()[0])

    def close(self) -> None:
        """Delete the database."""
        self._database.close()

    def _store(self) -> None:
        rows: Dict[str, List[Tuple[str, int, int]]] = {topic: [] for topic in TOPICS}
        for ((topic, name), user), jobs in self._recent.items():
            rows[topic].append((name, user, jobs))
        self._recent.clear()
        for topic in TOPICS:
            self._database.executemany(f"INSERT INTO {topic} VALUES (?, ?, ?)", rows[topic])
