"""Checks the sessions in Redis against those of a log. It shares no code with the store.

It decodes chunks from the stored format, and cuts sessions by the plain gap rule.
"""

import json
import struct
from collections import defaultdict

import cramjam
import redis

from tests.support.deployment import VISITOR_KEY
from visitprofiles.logs import LogParser
from visitprofiles.settings import Settings

TIMEOUT_MS = 45 * 60_000


def stored_rows(client, site):
    """Return each (visitor, time_ms, page, kind) in the window, with any repeats."""
    rows = []
    for _, fields in client.xrange(f"visitprofiles:{{{site}}}:window"):
        version, _, count, _ = struct.unpack_from("<BBIq", fields[b"c"])
        assert version == 1
        body = bytes(cramjam.zstd.decompress(fields[b"c"][14:]))
        numbers = struct.unpack_from(f"<{count}Q{count}q{count}I{count}B", body)
        visitors, times, codes, kinds = (numbers[n * count : (n + 1) * count] for n in range(4))
        pages = json.loads(body[21 * count :])
        rows += zip(visitors, times, (pages[code] for code in codes), kinds, strict=True)
    return rows


def logged_rows(lines):
    """Return the rows that reading `lines` as one file gives."""
    parser = LogParser(Settings(visitor_key=VISITOR_KEY))
    return parser.parse([b"\n".join(lines)], now_ms=2**62).views.rows()


def sessions_of(rows):
    by_visitor, sessions = defaultdict(set), set()
    for visitor, *view in rows:
        by_visitor[visitor].add(tuple(view))
    for visitor, views in by_visitor.items():
        session = []
        for view in sorted(views):
            if session and view[0] - session[-1][0] > TIMEOUT_MS:
                sessions.add((visitor, *session))
                session = []
            session.append(view)
        sessions.add((visitor, *session))
    return sessions


def client_of(url):
    return redis.Redis.from_url(url, protocol=2)
