"""A table of events gives the views that the same events give as JSON lines."""

import gzip
import io
import json
from datetime import UTC, datetime, timedelta
from urllib.parse import quote
from zoneinfo import ZoneInfo

import pandas as pd
import polars as pl
import pytest

from tests.support.log_lines import FIREFOX, Hit, combined, parse, viewed
from visitprofiles.analysis.parsing import parse_all
from visitprofiles.errors import UserError
from visitprofiles.logs.views import Channel, Flag, Kind
from visitprofiles.settings import LogSettings
from visitprofiles.sources.file_reader import FileReader, frame_lines
from visitprofiles.sources.files import read_lines
from visitprofiles.sources.tails import Tails

GOAL = ["signup=event:sign_up"]
START = datetime(2025, 2, 12, 23, 59, 7, tzinfo=UTC)
EVENTS = [
    (START, "1234567890123456789", "https://shop.example/a?id=1", "https://www.google.com/", None),
    (START + timedelta(seconds=65), "1234567890123456789", "https://shop.example/café", "", None),
    (START + timedelta(hours=13), "1234567890123456789", "https://shop.example/b", "", "sign_up"),
    (START + timedelta(hours=14), "1234567890123456780", "https://shop.example/b", "", None),
]
KEYS = ("time", "visitor_id", "url", "referrer", "event")
EXPECTED = parse(
    *(json.dumps(dict(zip(KEYS, it, strict=True)), default=str) for it in EVENTS), goal=GOAL
).views


def events(write):
    return [write(*event) for event in EVENTS]


def plain(time=datetime.isoformat):
    return events(
        lambda t, who, url, referrer, name: {
            "timestamp": time(t),
            "clientId": who,
            "Page URL": url,
            "referrer": referrer,
            "event": name or "page_viewed",
        }
    )


def as_csv(rows, **options):
    return pl.DataFrame(rows).write_csv(**options).encode()


def as_parquet(rows):
    pl.DataFrame(rows).write_parquet(file := io.BytesIO())
    return file.getvalue()


def as_lines(rows):
    return "".join(json.dumps(row) + "\n" for row in rows).encode()


def read(data, size=1 << 20, **settings):
    settings = LogSettings(**{"goal": GOAL} | settings)
    reader = FileReader("events", settings)
    blocks = [
        block for at in range(0, len(data), size) for block in reader.add(data[at : at + size])
    ]
    return parse_all([[block] for block in [*blocks, *reader.rest()]], settings)


def ga4(t, who, url, referrer, name):
    texts = {"page_location": url, "page_referrer": referrer or None, "method": "email"}
    return {
        "event_date": f"{t:%Y%m%d}",
        "event_timestamp": int(t.timestamp() * 1e6),
        "event_name": name or "page_view",
        "event_params": [
            {"key": "ga_session_id", "value": {"string_value": None, "int_value": 7}},
            *(
                {"key": k, "value": {"string_value": v, "int_value": None}}
                for k, v in texts.items()
            ),
        ],
        "user_id": "known" if name else None,
        "user_pseudo_id": who,
    }


def posthog(t, who, url, referrer, name):
    properties = {"$current_url": url, "$referrer": referrer or "$direct", "$time": 1.5e9}
    properties |= {"url": "/clicked"} if name else {}
    return {
        "event": name or "$pageview",
        "properties": json.dumps(properties),
        "timestamp": f"{t:%Y-%m-%d %H:%M:%S.%f}+00:00",
        "distinct_id": who,
        "created_at": "2025-02-20 00:00:00",
    }


def segment(t, who, url, referrer, name):
    return {
        "type": "track" if name else "page",
        "event": name,
        "name": None if name else "Home",
        "anonymousId": who,
        "context": {"page": {"url": url, "path": "/other", "referrer": referrer}},
        "receivedAt": "2025-02-20T00:00:00Z",
        "timestamp": t.isoformat(),
    }


def snowplow(t, who, url, referrer, name):
    return {
        "collector_tstamp": "2025-02-20 00:00:00.000",
        "event": "struct" if name else "page_view",
        "domain_userid": who,
        "page_url": url,
        "page_referrer": referrer,
        "page_urlpath": "/other",
        "se_action": name,
        "derived_tstamp": f"{t:%Y-%m-%d %H:%M:%S}.000",
        "event_name": "event" if name else "page_view",
    }


def mixpanel(t, who, url, referrer, name):
    properties = {"time": int(t.timestamp()), "distinct_id": "changes", "$device_id": who}
    properties |= {"$current_url": url, "$referrer": referrer or "$direct"}
    return {"event": name or "$mp_web_page_view", "properties": properties}


def amplitude(t, who, url, referrer, name):
    properties = {"[Amplitude] Page Location": url, "[Amplitude] Page URL": url.partition("?")[0]}
    return {
        "client_event_time": "2025-02-20 00:00:00",
        "event_time": f"{t:%Y-%m-%d %H:%M:%S.%f}",
        "amplitude_id": 5,
        "device_id": who,
        "event_type": name or "[Amplitude] Page Viewed",
        "event_properties": properties | {"referrer": referrer},
    }


def plausible(t, who, url, referrer, name):
    return {
        "timestamp": f"{t:%Y-%m-%d %H:%M:%S}",
        "name": name or "pageview",
        "user_id": int(who),
        "session_id": 1,
        "hostname": "shop.example",
        "pathname": url.removeprefix("https://shop.example"),
        "referrer": referrer.removeprefix("https://").rstrip("/"),
    }


def matomo(t, who, url, referrer, name):
    return {
        "idvisit": 1,
        "idvisitor": who,
        "server_time": f"{t:%Y-%m-%d %H:%M:%S}",
        "type": name or "action",
        "url": url.removeprefix("https://"),
        "referer_url": referrer or "NULL",
    }


FILES = {
    "CSV": as_csv(plain()),
    "TSV": as_csv(plain(), separator="\t"),
    "Excel": b"\xef\xbb\xbfsep=;\r\n" + as_csv(plain(), separator=";", line_terminator="\r\n"),
    "UTF-16 under a title": ("Events\n\n" + as_csv(plain()).decode()).encode("utf-16"),
    "Parquet": as_parquet(plain(lambda t: t.astimezone(ZoneInfo("Asia/Tokyo")))),
    "indented array": json.dumps(plain(), indent=2).encode(),
    "array under a key": json.dumps({"events": plain()}).encode(),
    "GA4 lines": as_lines(events(ga4)),
    "GA4 Parquet": as_parquet(events(ga4)),
    "PostHog": as_csv(events(posthog)),
    "Segment lines": as_lines(events(segment)),
    "Segment Parquet": as_parquet(events(segment)),
    "Snowplow": as_csv(events(snowplow), separator="\t"),
    "Mixpanel": as_lines(events(mixpanel)),
    "Amplitude": as_lines(events(amplitude)),
    "Plausible": as_parquet(events(plausible)),
    "Matomo": as_csv(events(matomo)),
}


@pytest.mark.parametrize("kind", FILES)
def test_exports_give_the_same_rows_as_lines(kind):
    assert EXPECTED["kind"].to_list() == [Kind.VIEW, Kind.VIEW, Kind.GOAL, Kind.VIEW]
    assert EXPECTED["channel"][0] == Channel.SEARCH
    assert read(FILES[kind]).views.equals(EXPECTED)


@pytest.mark.parametrize("kind", ["CSV", "Parquet", "indented array"])
def test_compressed_files_are_read_and_names_may_differ_between_files(kind, tmp_path):
    (one := tmp_path / "one").write_bytes(gzip.compress(FILES[kind]))
    (other := tmp_path / "other").write_bytes(FILES["Plausible"])
    settings = LogSettings(goal=GOAL)
    parsed = parse_all(read_lines([one, other], settings=settings), settings)
    assert parsed.views.equals(pl.concat([EXPECTED, EXPECTED]))


FRAMES = {
    "polars": lambda: pl.DataFrame(plain(lambda t: t)),
    "lazy": lambda: pl.LazyFrame(events(ga4)),
    "pandas": lambda: pd.DataFrame(plain(lambda t: t.astimezone(ZoneInfo("Asia/Tokyo")))),
    "pandas, nested": lambda: pd.DataFrame(events(segment)),
    "pandas, indexed": lambda: (
        pd.DataFrame(plain(lambda t: t.replace(tzinfo=None)))
        .astype({"clientId": "int64", "event": "category"})
        .set_index("timestamp")
    ),
}


@pytest.mark.parametrize("kind", FRAMES)
def test_frames_give_the_same_rows_as_lines(kind):
    settings = LogSettings(goal=GOAL)
    assert parse_all(frame_lines(FRAMES[kind](), settings), settings).views.equals(EXPECTED)


TIMES = {
    "seconds": lambda t: t.timestamp(),
    "milliseconds": lambda t: int(t.timestamp()) * 10**3,
    "nanoseconds": lambda t: int(t.timestamp()) * 10**9,
    "grouped digits": lambda t: f"{int(t.timestamp()):,}",
    "scientific": lambda t: f"{t.timestamp():.9E}",
    "serial": lambda t: f"{t.timestamp() / 86400 + 25569:.7f}".replace(".", ","),
    "offset": lambda t: t.astimezone(ZoneInfo("Asia/Kolkata")).isoformat(),
    "BigQuery": lambda t: f"{t:%Y-%m-%d %H:%M:%S} UTC",
    "Athena": lambda t: f"{t.astimezone(ZoneInfo('Europe/Paris')):%F %T}.000 Europe/Paris",
    "day first": lambda t: f"{t:%d/%m/%Y %H:%M:%S}",
    "month first": lambda t: f"{t:%-m/%-d/%y %-I:%M:%S %p}",
    "points": lambda t: f"{t:%d.%m.%Y %H:%M:%S}",
    "words": lambda t: f"{t:%B %d, %Y at %I:%M:%S %p}",
    "compact": lambda t: f"{t:%Y%m%d%H%M%S}",
    "JavaScript": lambda t: f"{t:%a %b %d %Y %T} GMT+0000 (Coordinated Universal Time)",
    "ctime": datetime.ctime,
}


@pytest.mark.parametrize("style", TIMES)
def test_times_are_read_in_each_style(style):
    assert read(as_csv(plain(TIMES[style]))).views.equals(EXPECTED)


def test_a_day_and_a_clock_are_joined_and_placed_in_the_zone():
    rows = plain(lambda t: f"{t.astimezone(ZoneInfo('America/Chicago')):%-I:%M:%S %p}")
    for row, (time, *_) in zip(rows, EVENTS, strict=True):
        row["Date"] = f"{time.astimezone(ZoneInfo('America/Chicago')):%m/%d/%Y}"
    assert read(as_csv(rows), time_zone="America/Chicago").views.equals(EXPECTED)


def test_rows_wait_for_a_date_that_shows_the_order_or_else_the_setting_is_asked_for():
    rows = plain(TIMES["month first"])
    assert read(as_csv(rows), size=130).views.equals(EXPECTED)
    with pytest.raises(UserError, match=r"'timestamp' has dates such as '2/12/25.*--date-order"):
        read(as_csv(rows[:1]))
    assert read(as_csv(rows[:1]), date_order="month-first").views.equals(EXPECTED[:1])


@pytest.mark.parametrize("step", [1, -1], ids=["oldest first", "newest first"])
def test_without_seconds_the_rows_give_the_order(step):
    rows = ["13/02/2025 10:00,/z,a", "13/02/2025 10:00,/y,a", "13/02/2025 10:01,/x,a"][::step]
    views = read("\n".join(["time,page,user", *rows]).encode()).views
    assert views.sort("time_ms", "page")["page"].to_list() == ["/z", "/y", "/x"]


def changed(**columns):
    return as_csv(pl.DataFrame(plain()).with_columns(**{k: pl.lit(v) for k, v in columns.items()}))


@pytest.mark.parametrize(
    ("data", "message", "settled"),
    [
        (changed(url="/x"), "'Page URL' and 'url' differ", {"json_fields": ["url=Page URL"]}),
        (changed(visitor="x"), "--visitor-field clientId", {"visitor_field": "clientId"}),
        (
            changed(time="2025-01-01 10:00"),
            "--json-fields time=",
            {"json_fields": ["time=timestamp"]},
        ),
        (
            FILES["CSV"].replace(b"timestamp", b"wann"),
            "hold the time.*'wann'",
            {"json_fields": ["time=wann"]},
        ),
        (
            FILES["CSV"].replace(b"Page URL", b"Seite"),
            "hold the page's URL.*'Seite'",
            {"json_fields": ["url=Seite"]},
        ),
        (
            FILES["CSV"].replace(b"clientId", b"wer"),
            "--visitor-field COLUMN",
            {"visitor_field": "wer"},
        ),
        (
            FILES["CSV"].replace(b"+00:00", b" WET"),
            "'WET'.*--time-zone",
            {"time_zone": "Europe/Lisbon"},
        ),
        (changed(clientId="1.23457E+18"), "'clientId' has ids that were rounded", None),
        (changed(timestamp="1.7394E+12"), "times that a spreadsheet has rounded", None),
        (changed(timestamp="2025-02-13"), "not a day with a time of day", None),
        (changed(x="/x").replace(b",x\n", b",Page URL\n"), "two columns named 'Page URL'", None),
        (b"PK\x03\x04\n", "Save it as CSV", None),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_what_is_ambiguous_is_named_with_the_setting_that_settles_it(data, message, settled):
    with pytest.raises(UserError, match=message):
        read(data)
    if settled:
        assert read(data, **settled).views.equals(EXPECTED)


def test_columns_that_only_have_a_fields_name_change_nothing():
    data = changed(status="paid", method="card", time=12.5, name="Ann", query="hats", user_id="7")
    assert read(data).views.equals(EXPECTED)


def test_letters_padding_and_a_spreadsheets_numbered_days_change_nothing():
    rows = plain(lambda t: f"{t:%T}")
    for row, (time, *_) in zip(rows, EVENTS, strict=True):
        row["Page URL"] = row["Page URL"].replace("é", "e\u0301") + "\xa0"
        row["date"] = int(time.timestamp() // 86400) + 25569
    assert read(as_csv(rows)).views.equals(EXPECTED)


def test_a_table_with_no_page_view_or_in_another_encoding_says_so(caplog):
    assert "No event is a page view" in read(as_csv([plain()[2]] * 20)).advice[0]
    assert len(read(FILES["CSV"].decode().encode("cp1252")).views) == len(EXPECTED)
    assert "Save it as CSV UTF-8" in caplog.text


def test_a_column_that_a_setting_names_in_vain_is_mentioned(caplog):
    assert read(FILES["CSV"], json_fields=["time=wehn"]).views.equals(EXPECTED)
    assert "has no column 'wehn'" in caplog.text


def test_a_log_line_in_a_cell_does_not_make_a_table_a_log():
    rows = plain()
    rows[0]["note"] = f"It said:\n{combined(Hit())}\n"
    assert read(as_csv(rows)).views.equals(EXPECTED)


@pytest.mark.parametrize("time", ["01/02/2025 10:00:00", "2025-02-01 10:00:00 xyz", "1.7E+3"])
def test_one_odd_time_costs_only_its_row(time):
    rows = [f"{time},/a,x", *(f"2025-02-01 10:00:{second},/a,x" for second in range(10, 30))]
    parsed = read("\n".join(["time,url,user", *rows, ""]).encode())
    assert parsed.outcomes == {"page_view": 20, "unrecognised": 1}


def test_a_year_of_two_digits_may_not_come_first():
    with pytest.raises(UserError, match="years of four digits"):
        read(as_csv(plain(lambda t: f"{t:%y/%m/%d %T}")))
    assert read(as_csv(plain(lambda t: f"{t:%d/%m/%y %T}"))).views.equals(EXPECTED)


def test_half_a_surrogate_pair_in_a_key_or_a_value_costs_nothing():
    rows = [row | {"user_\ud800id": "\ud800"} for row in plain()]
    assert read(json.dumps(rows).encode()).views.equals(EXPECTED)


def test_a_bad_row_is_counted_and_costs_no_other():
    head, first, *rest = FILES["CSV"].splitlines(keepends=True)
    bad = [b'2025-02-13T00:00:00Z,x,"/cut\n', b"never,x,/a,,\n", b"1,2,3,4,5,6,7\n", b",,,,\n"]
    parsed = read(b"".join([head, first, *bad, *rest]))
    assert parsed.views.equals(EXPECTED)
    assert parsed.outcomes == {"page_view": 3, "other_event": 1, "unrecognised": 3}


HITS = [Hit("/a%20b?id=1"), Hit("/a.css"), Hit(status=404), Hit(agent="curl/8"), Hit(agent="-")]
HITS += [Hit("http://elsewhere.example/b")]


def test_a_servers_table_is_judged_as_its_lines_are_even_with_ids():
    rows = [
        {"time": it.iso, "ip": it.address, "request": it.request, "status": it.status}
        | {"referer": None if at else "-", "user_agent": it.agent.strip("-"), "user_id": None}
        for at, it in enumerate(HITS)
    ]
    lines, table = parse(*map(combined, HITS)), read(as_csv(rows))
    assert (viewed(table), table.outcomes) == (viewed(lines), lines.outcomes)
    known = read(as_csv([row | {"user_id": "ann"} for row in rows]))
    assert known.views["flags"][0] & (Flag.HAS_ID | Flag.KNOWN_PERSON).value == Flag.HAS_ID


def test_athena_over_cloudfront_is_in_utc_and_escaped_twice():
    hit = HITS[0]
    row = {"date": f"{hit.time:%F}", "time": f"{hit.time:%T}", "location": "FRA2"}
    row |= {"request_ip": hit.address, "method": "GET", "host": "d1.cloudfront.net"}
    row |= {"uri": "/a%2520b", "status": 200, "user_agent": quote(FIREFOX, "/();:")}
    row |= {"query_string": "id=1", "host_header": hit.host}
    ((visitor, time_ms, _),) = viewed(parse(combined(hit)))
    found = viewed(read(as_csv([row]), time_zone="Asia/Tokyo"))
    assert found == [(visitor, time_ms, "www.example.com/a%20b?id=1")]


def test_a_followed_table_gives_each_row_when_it_is_whole(tmp_path):
    (path := tmp_path / "events.csv").touch()
    settings, now = LogSettings(goal=GOAL), [0]
    tails, blocks = Tails([path], lambda: now[0], settings), []
    with path.open("ab", buffering=0) as file:
        for piece in (FILES["CSV"][:20], FILES["CSV"][20:60], FILES["CSV"][60:]):
            file.write(piece)
            blocks += tails.read()
            now[0] += 10
            blocks += tails.read()
    tails.close()
    assert parse(*blocks, goal=GOAL).views.equals(EXPECTED)


def test_a_table_with_too_many_columns_is_refused_by_name():
    names = ["time", "url", "user_id", *(f"c{number}" for number in range(2000))]
    with pytest.raises(UserError, match="over 2,000 columns"):
        read(",".join(names).encode() + b"\n2025-03-01T10:00:00Z,/a,ann\n")


@pytest.mark.parametrize("write", [as_csv, lambda rows: json.dumps(rows).encode()])
def test_properties_nested_without_end_cost_nothing_else(write):
    deep = '{"_":' * 500 + "1" + "}" * 500
    assert read(write([row | {"properties": deep} for row in plain()])).views.equals(EXPECTED)


def test_endless_spellings_of_a_key_cost_only_their_own_rows():
    odd = [{"_" * number + "url": "/odd"} for number in range(1, 1100)]
    assert read(json.dumps([*plain(), *odd]).encode()).views.equals(EXPECTED)
