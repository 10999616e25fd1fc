"""Texts by digest. A long text is a tree of pieces, cut where its content says, so that texts share what they repeat.

A prompt that is the last one plus a turn thus costs one new leaf and the branches above it, whichever process wrote
the last one.
"""

from collections.abc import Iterable, Iterator
from functools import lru_cache
from hashlib import sha256
from itertools import pairwise
from zlib import crc32

from memtrace_plugin.store.database import Database, in_groups

WHOLE = 1024
_LEAF = 512
_FANOUT = 8
_DIGEST = 16
_LONGEST_KEPT = 100_000
MISSING = "[this text is missing from the store]"

Piece = tuple[int, bytes]


def digest_of(data: bytes) -> bytes:
    return sha256(data).digest()[:_DIGEST]


def _leaves(lines: list[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """Runs of lines, each with its digest. A line ends its run by a chance that its own bytes decide."""
    start = 0
    ends = [end for end, line in enumerate(lines, 1) if crc32(line) % _LEAF < len(line)]
    for end in (*ends, len(lines)):
        if start < end:
            if len(lines[end - 1]) > WHOLE:
                yield from _leaves(lines[start : end - 1])
                yield from _long_line(lines[end - 1])
            else:
                leaf = b"".join(lines[start:end])
                yield digest_of(leaf), leaf
        start = end


def _long_line(line: bytes) -> list[tuple[bytes, bytes]]:
    return (_cut if len(line) > _LONGEST_KEPT else _cut_again)(line)


def _cut(line: bytes) -> list[tuple[bytes, bytes]]:
    # A text inside JSON has its line breaks escaped; prose may have none.
    mark = next((mark for mark in (b"\\n", b". ") if mark in line), "。".encode())
    *parts, last = line.split(mark)
    parts = [*(part + mark for part in parts), last]
    ends = [end for end, part in enumerate(parts[:-1], 1) if crc32(part) % _LEAF < len(part)]
    leaves = [b"".join(parts[start:end]) for start, end in pairwise((0, *ends, len(parts)))]
    return [(digest_of(leaf), leaf) for leaf in leaves if leaf]


# A memory system's fixed prompt is one long line in every request.
_cut_again = lru_cache(maxsize=32)(_cut)


def _split(data: bytes, root: bytes, pieces: dict[bytes, Piece]) -> None:
    level = []
    for digest, leaf in _leaves(data.splitlines(keepends=True)):
        level.append(digest)
        pieces[digest] = (0, leaf)
    while len(level) > _FANOUT:
        above, start = [], 0
        for end, child in enumerate(level, 1):
            if (child[0] % _FANOUT == 0 and end - start > 1) or end == len(level):
                body = b"".join(level[start:end])
                # No UTF-8 text starts with this byte, so a branch never has a leaf's digest.
                above.append(digest_of(b"\xff" + body))
                pieces[above[-1]] = (1, body)
                start = end
        level = above
    if level != [root]:
        pieces[root] = (1, b"".join(level))


def _children(body: bytes) -> list[bytes]:
    return [body[start : start + _DIGEST] for start in range(0, len(body), _DIGEST)]


def save(database: Database, texts: dict[bytes, bytes]) -> None:
    """Store what is new of `texts`. Call it under the write lock."""
    rows = [(digest, 0, data) for digest, data in texts.items() if len(data) <= WHOLE]
    pieces: dict[bytes, Piece] = {}
    seen: set[bytes] = set()
    wanted = {digest for digest, data in texts.items() if len(data) > WHOLE}
    while wanted:
        seen |= wanted
        wanted -= {row[0] for row in database.among("SELECT digest FROM memtrace_texts WHERE digest IN", wanted)}
        below: set[bytes] = set()
        for digest in wanted:
            if digest not in pieces:
                _split(texts[digest], digest, pieces)
            branch, body = pieces[digest]
            rows.append((digest, branch, body))
            if branch:
                below.update(_children(body))
        wanted = below - seen
    database.insert("memtrace_texts", ("digest", "branch", "body"), rows)


def pieces_under(database: Database, roots: Iterable[bytes], known: dict[bytes, Piece]) -> None:
    """Add to `known` every piece of the texts `roots`."""
    wanted = {root for root in roots if root not in known}
    while wanted:
        rows = database.among("SELECT digest, branch, body FROM memtrace_texts WHERE digest IN", wanted)
        known.update((digest, (branch, body)) for digest, branch, body in rows)
        wanted = {child for _, branch, body in rows if branch for child in _children(body) if child not in known}


def load(database: Database, root: bytes, known: dict[bytes, Piece]) -> str:
    """One text. `known` keeps the pieces, which the next version of a window mostly shares."""
    pieces_under(database, [root], known)
    leaves, stack = [], [root]
    while stack:
        branch, body = known.get(stack.pop()) or (0, MISSING.encode())
        if branch:
            stack += reversed(_children(body))
        else:
            leaves.append(body)
    return b"".join(leaves).decode()


def sweep(database: Database) -> None:
    """Delete every piece that no record holds. Call it under the write lock."""
    kind = "BYTEA" if database.location.postgres else "BLOB"
    database.run(f"CREATE TEMPORARY TABLE memtrace_held (digest {kind} PRIMARY KEY, depth INTEGER)")
    for table, column in (("variables", "digest"), ("variables", "details_digest"), ("operations", "details_digest")):
        database.run(
            f"INSERT INTO memtrace_held SELECT {column}, 0 FROM memtrace_{table} WHERE {column} IS NOT NULL "
            "ON CONFLICT DO NOTHING"
        )
    branches = "SELECT body FROM memtrace_held JOIN memtrace_texts USING (digest) WHERE branch = 1 AND depth = ?"
    depth = 0
    while bodies := database.run(branches, [depth]):
        depth += 1
        for group in in_groups(bodies):
            children = [(child, depth) for (body,) in group for child in _children(body)]
            database.insert("memtrace_held", ("digest", "depth"), children)
    database.run(
        "DELETE FROM memtrace_texts WHERE NOT EXISTS "
        "(SELECT 1 FROM memtrace_held WHERE memtrace_held.digest = memtrace_texts.digest)"
    )
    database.run("DROP TABLE memtrace_held")
