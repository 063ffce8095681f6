import json
from dataclasses import replace

import pytest

from tests.support.log_lines import (
    ENVELOPES,
    FIREFOX,
    FORMATS,
    NOON_MS,
    SHIPPED,
    WITH_HOST,
    WITHOUT_AGENT,
    Hit,
    combined,
    common,
    outcome,
    parse,
    viewed,
)
from visitprofiles.logs import Visitors
from visitprofiles.settings import LogSettings

HIT = Hit("/shop/hats?utm_source=x&id=7")
identify = Visitors(LogSettings()).identify


def expected(name, hit=HIT):
    agent = None if name in WITHOUT_AGENT else hit.agent
    host = hit.host if name in WITH_HOST else ""
    return identify(address=hit.address, user_agent=agent), hit.time_ms, f"{host}/shop/hats?id=7"


@pytest.mark.parametrize("address", ["203.0.113.7", "2001:db8::7", "2001:db8::"])
def test_all_formats_mixed_give_the_visitor_time_and_page_that_a_lookup_would(address):
    hit = replace(HIT, address=address)
    views = viewed(parse(*(write(hit) for write in FORMATS.values())))
    assert dict(zip(FORMATS, views, strict=True)) == {name: expected(name, hit) for name in FORMATS}


@pytest.mark.parametrize("envelope", ENVELOPES)
def test_an_envelope_changes_nothing_in_any_format(envelope):
    views = viewed(parse(*(ENVELOPES[envelope](write(HIT)) for write in FORMATS.values())))
    assert dict(zip(FORMATS, views, strict=True)) == {name: expected(name) for name in FORMATS}


@pytest.mark.parametrize(
    ("change", "name"),
    [({"method": "POST"}, "other_method"), ({"status": 500}, "other_status")],
)
def test_every_format_tells_method_and_status(change, name):
    lines = [write(replace(HIT, **change)) for write in FORMATS.values()]
    assert parse(*lines).outcomes == {name: len(FORMATS)}


def test_a_message_may_hold_several_lines_and_so_may_an_envelope():
    lines = "\n".join(combined(Hit(f"/{page}")) for page in "abc")
    parsed = parse(None, lines + "\r\n", "", ENVELOPES["Filebeat"](lines + "\nnonsense"))
    assert [page for *_, page in viewed(parsed)] == ["/a", "/b", "/c"] * 2
    assert parsed.outcomes == {"page_view": 6, "blank": 2, "unrecognised": 1}
    assert parsed.unrecognised_at == 3


def test_the_line_inside_wins_over_fields_beside_it_unless_it_is_no_request():
    fields = {"@timestamp": SHIPPED, "url": "/outer", "ip": "203.0.113.7"}
    inside, beside = (json.dumps(fields | {"message": text}) for text in (combined(Hit()), "done"))
    assert [page for *_, page in viewed(parse(inside, beside, inside))] == ["/a", "/outer", "/a"]


def test_fields_that_a_shipper_has_decoded_are_found():
    line = json.dumps({"log_processed": json.loads(FORMATS["nginx JSON"](HIT))})
    assert viewed(parse(line)) == [expected("combined")]


@pytest.mark.parametrize("name", ["Caddy", "JSON event"])
@pytest.mark.parametrize("order", [1, -1])
def test_the_time_of_a_decoded_line_wins_over_its_envelopes(name, order):
    pairs = [("time", SHIPPED), ("log_processed", json.loads(FORMATS[name](HIT)))]
    line = json.dumps(dict(pairs[::order]))
    assert viewed(parse(line)) == [expected(name)]


@pytest.mark.parametrize("key", ["uid", "json.uid"])
def test_a_key_of_a_decoded_line_may_be_named_with_its_prefix_or_without(key):
    line = json.dumps({"json": json.loads(FORMATS["nginx JSON"](Hit())) | {"uid": 7}, "uid": 8})
    assert viewed(parse(line, visitor_field=key)) == [(identify(visitor_id="7"), NOON_MS, "/a")]


def test_an_event_needs_only_a_time_a_url_and_a_visitor():
    line = json.dumps({"time": NOON_MS, "url": "https://example.com/é", "visitor_id": 7})
    assert viewed(parse(line)) == [(identify(visitor_id="7"), NOON_MS, "example.com/%C3%A9")]


def test_a_request_line_is_preferred_to_a_bare_target_as_it_tells_the_method():
    entry = json.loads(FORMATS["nginx JSON"](Hit(method="POST"))) | {"request_uri": "/a"}
    assert outcome(json.dumps(entry)) == "other_method"


@pytest.mark.parametrize(
    "line",
    [
        combined(Hit()).replace("- - ", "- Ann Lee "),
        combined(Hit()).replace("- - ", 'ident "" '),
        combined(Hit()).replace(" HTTP/1.1", ""),
        combined(Hit()) + ' rt=0.004 uct="0.001" "2.75" "www.example.com"',
        f"{SHIPPED} web1 nginx-access {combined(Hit())}",
        f"{SHIPPED} {{name=web1}} {combined(Hit())}",
        f"{SHIPPED} {combined(Hit())}",
        f'<190>1 {SHIPPED} web1 nginx - - [meta a="b"] {combined(Hit())}',
    ],
)
def test_variants_of_a_combined_line_give_the_same_view(line):
    assert viewed(parse(line)) == viewed(parse(combined(Hit())))


@pytest.mark.parametrize("damage", [('"ip":', '"ip" '), ("/a", '/a"b'), ("}", ""), ("}", "}{")])
def test_broken_json_is_not_read_in_part(damage):
    assert outcome(FORMATS["JSON event"](Hit()).replace(*damage)) == "unrecognised"


def test_json_values_as_a_data_frame_or_a_person_writes_them_are_read():
    entry = json.loads(FORMATS["JSON event"](Hit())) | {"status": 200.0, "method": " GET "}
    assert viewed(parse(json.dumps(entry))) == viewed(parse(combined(Hit())))


def test_json_that_nginx_wrote_with_its_default_escapes_is_read():
    line = FORMATS["nginx JSON"](Hit("/café")).replace(r"\u00e9", r"\xC3\xA9")
    assert viewed(parse(line)) == viewed(parse(combined(Hit("/café"))))


def test_an_agent_that_kept_its_quotes_is_the_same_visitor():
    line = FORMATS["JSON event"](Hit(agent=f'"{FIREFOX}"'))
    assert viewed(parse(line)) == viewed(parse(combined(Hit())))


@pytest.mark.parametrize("cookie", ["@cee:", "@cee: "])
def test_json_behind_syslogs_cee_cookie_is_read(cookie):
    line = ENVELOPES["syslog RFC 3164"](cookie + FORMATS["nginx JSON"](HIT))
    assert viewed(parse(line)) == [expected("combined")]


def test_traefiks_dash_for_every_agent_makes_no_robot():
    line = combined(Hit(agent="-")) + ' 42 "web@docker" "http://172.18.0.3:80" 3ms'
    assert viewed(parse(line)) == viewed(parse(common(Hit())))


@pytest.mark.parametrize("cut", [20, 50, 75, 90, 120, -1])
def test_a_torn_line_is_not_taken_for_another_visitor(cut):
    line = combined(Hit())
    assert outcome(line[:cut]) == "unrecognised"
    assert "page_view" not in parse(line[:120] + line).outcomes


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_w3c_headers_rule_the_lines_after_them_in_the_same_item(separator):
    agent = FIREFOX.replace(" ", "+")
    text = f"""#Fields: date time c-ip cs-uri-stem sc-status cs(User-Agent)
        2025-03-01|12:00:00|203.0.113.7|/a|200|{agent}
        #Fields: sc-status cs(User-Agent) cs-uri-stem c-ip date time
        200|"{FIREFOX}"|/b|203.0.113.7|2025-03-01|12:00:00""".replace("|", separator)
    parsed = parse(text, text.splitlines()[-1])
    assert viewed(parsed) == viewed(parse(combined(Hit("/a")), combined(Hit("/b"))))
    assert parsed.outcomes == {"page_view": 2, "blank": 2, "unrecognised": 1}
