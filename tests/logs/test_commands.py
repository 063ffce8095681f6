import gzip
import json
import signal
import subprocess
import sys
import time
from functools import partial

from tests.support import topics
from tests.support.log_lines import ENVELOPES, NOON_MS, Hit, combined


def test_sessions_reads_rotated_files_in_any_order_and_standard_input(tmp_path):
    hits = [Hit(f"/{n}", time_ms=NOON_MS + n * 60_000) for n in range(3)]
    (newest := tmp_path / "access.log").write_text(combined(hits[2]))
    (older := tmp_path / "access.log.1").write_text(combined(hits[1]))
    other = Hit("/x", "198.51.100.9", time_ms=NOON_MS + 30_000)
    piped = gzip.compress(f"{combined(other)}\n{combined(hits[0])}".encode())
    command = [sys.executable, "-m", "visitprofiles", "sessions", newest, "-", older]
    printed = subprocess.run(command, input=piped, capture_output=True, check=True).stdout
    first, second = map(json.loads, printed.splitlines())
    start, end = "2025-03-01T12:00:00Z", "2025-03-01T12:02:00Z"
    assert first == {"visitor": "1", "start": start, "end": end, "pages": ["/0", "/1", "/2"]}
    assert (second["visitor"], second["pages"]) == ("2", ["/x"])


def test_check_shows_formats_outcomes_the_busiest_and_advice_as_plain_text(cli, tmp_path):
    edge = [
        combined(Hit(f"/{n % 2}", "172.70.114.97", time_ms=NOON_MS + n * 9000)) for n in range(25)
    ]
    odd = [ENVELOPES["Filebeat"](combined(Hit("/logo.png"))), "[bold]torn\x1b[2J"]
    (log := tmp_path / "a.log").write_text("\n".join(edge + odd))
    shown = " ".join(cli("check", log).stdout.split())
    assert "25 combined 1 combined, in a JSON envelope" in shown
    assert "25 92.6% page_view" in shown
    assert "GET /logo.png" in shown
    assert r"[bold]torn\x1b[2J" in shown
    assert "25 172.70.114.97 Mozilla/5.0" in shown
    assert "13 /0 12 /1" in shown
    assert "--trusted-proxies cloudflare" in shown


def test_tables_show_letters_and_not_their_escapes(cli, tmp_path):
    hits = [Hit("/日本/%E2%80%AE%E9%1B", f"203.0.113.{n}") for n in range(20)]
    (log := tmp_path / "a.log").write_text("\n".join(map(combined, hits)), "utf-8")
    for command in "check", "analyze":
        assert "/日本/%E2%80%AE%E9%1B" in cli(command, log).stdout


def test_ctrl_c_ends_the_wait_for_standard_input():
    command = [sys.executable, "-m", "visitprofiles", "sessions", "-"]
    heed = partial(signal.signal, signal.SIGINT, signal.SIG_DFL)  # A background job ignores it.
    with subprocess.Popen(command, stdin=subprocess.PIPE, preexec_fn=heed) as process:
        process.stdin.write(b"#" * 200_000)  # More than a pipe holds, so it is reading by now.
        process.stdin.flush()
        time.sleep(1)
        process.send_signal(signal.SIGINT)
        assert process.wait(30) == 130


def test_input_in_which_nothing_is_recognised_is_an_error_that_shows_a_line(cli):
    result = cli("sessions", "-", input="\n# note\nhello\x1b world\n")
    assert (result.returncode, result.stdout) == (1, "")
    assert r"hello\x1b world" in result.stderr
    assert "--log-format" in result.stderr


def test_check_reads_the_newest_records_of_a_topic(cli, kafka, unique):
    lines = [combined(Hit(page)).encode() for page in ["/old"] * 10 + ["/new"] * 10]
    topics.send(kafka, unique, lines, partitions=1)
    shown = cli("check", "--kafka", kafka, "--topic", unique, "--records", 10).stdout
    assert "10  combined" in shown
    assert "/new" in shown
    assert "/old" not in shown


def test_check_names_a_visitor_whose_cookie_came_only_with_assets(cli, tmp_path):
    lines = [combined(Hit("/")), combined(Hit("/site.css")) + ' "uid=new"']
    (log := tmp_path / "a.log").write_text("\n".join(lines))
    shown = " ".join(cli("check", log, "--visitor-cookie", "uid").stdout.split())
    assert "Busiest visitors 1 203.0.113.7 new Mozilla/5.0" in shown
