"""Parse, filter, group by visitor, session windows. Prints seconds, page views and sessions.

Arguments: brokers, topic, page views to wait for, consumer group.
"""

import os
import sys
import time
from datetime import datetime, timedelta
from functools import cache

from quixstreams import Application
from quixstreams.dataframe.windows.aggregations import Reduce

ASSETS = (".webp", ".js", ".css", ".woff2", ".ico", ".txt")
brokers, topic, wanted, group = sys.argv[1:]
started = views = sessions = 0


@cache
def milliseconds(text):
    return int(datetime.strptime(text, "%d/%b/%Y:%H:%M:%S %z").timestamp() * 1000)


def event_time(line, *_):
    global started
    started = started or time.perf_counter()
    at = line.index("[") + 1
    return milliseconds(line[at : at + 26])


def view(line):
    head, request, status, _, _, agent, _ = line.split('"')
    method, url, _ = request.split()
    page = url.partition("?")[0]
    if method != "GET" or not status.startswith((" 2", " 304")) or page.endswith(ASSETS):
        return None
    if "bot" in agent or "python" in agent:
        return None
    return {"visitor": f"{head.partition(' ')[0]} {hash(agent)}", "page": page}


def count(session):
    global views, sessions
    views, sessions = views + 1, sessions + (len(session["pages"]) == 1)
    if views == int(wanted):
        print(time.perf_counter() - started, views, sessions, flush=True)
        os._exit(0)


app = Application(
    brokers,
    consumer_group=group,
    auto_offset_reset="earliest",
    loglevel="ERROR",
    producer_extra_config={"compression.type": "lz4"},
)
pages = Reduce(
    initializer=lambda first: [first["page"]],
    reducer=lambda so_far, later: [*so_far, later["page"]],
    merger=lambda first, second: first + second,
)
(
    app.dataframe(app.topic(topic, value_deserializer="str", timestamp_extractor=event_time))
    .apply(view)
    .filter(bool)
    .group_by("visitor")
    .session_window(timedelta(minutes=45), grace_ms=timedelta(minutes=30))
    .agg(pages=pages)
    .current()
    .update(count)
)
app.run()
