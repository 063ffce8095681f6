import pytest

from tests.support.views import HOUR_MS, MINUTE_MS, views_of
from visitprofiles.logs.views import Kind
from visitprofiles.sessions import recent_window, whole_window
from visitprofiles.settings import Settings

END_MS = 1000 * HOUR_MS
TEN_DAYS = [(n, END_MS - n * 10 * MINUTE_MS, "/") for n in range(1440)]


@pytest.mark.parametrize(("wanted", "hours"), [(0, 24), (100, 24), (289, 48), (5000, 168)])
def test_the_window_reaches_back_for_sessions_up_to_its_limit(wanted, hours):
    window = recent_window(views_of(TEN_DAYS), Settings(min_window_sessions=wanted))
    assert (window.start_ms, window.end_ms) == (END_MS - hours * HOUR_MS, END_MS)
    assert len(window.sessions) == hours * 6 + 1


def test_stray_times_do_not_move_the_window():
    strays = [(5000 + n % 2, END_MS + (100 + n) * HOUR_MS, "/x") for n in range(20)]
    assert recent_window(views_of(TEN_DAYS + strays), Settings()).end_ms == END_MS


def test_the_window_waits_for_a_partition_that_is_behind():
    window = recent_window(views_of(TEN_DAYS), Settings(), not_after_ms=END_MS - HOUR_MS)
    assert window.end_ms == END_MS - HOUR_MS


def test_no_views_give_an_empty_window():
    window = recent_window(views_of([]), Settings())
    assert (len(window.sessions), window.start_ms, window.end_ms) == (0, None, None)


@pytest.mark.parametrize(
    ("answers", "gone"),
    [("vvg", True), ("g", True), ("vgv", False), ("gvgg", False), ("gvggg", True), ("v", False)],
)
def test_a_page_is_gone_by_its_latest_answers(answers, gone):
    kinds = {"v": Kind.VIEW, "g": Kind.GONE}
    views = views_of([(n, n, "/a", kinds[answer]) for n, answer in enumerate(answers)])
    assert whole_window(views, Settings()).gone == ({"/a"} if gone else set())
