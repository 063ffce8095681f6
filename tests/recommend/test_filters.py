import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.api import model_of, urls_for

HOSTS = ["a.example", "www.a.example", "a.example.org", "b.example", ""]
PATHS = ["/b", "/b/1", "/b/2", "/b-c", "/bb/1", "/c/%C3%A9", "/c/1", "/d"]
PAGES = [f"{host}{path}{number}" for number, host in enumerate(HOSTS) for path in PATHS]


@pytest.fixture(scope="module")
def model():
    return model_of([[page, PAGES[place - 7]] for place, page in enumerate(PAGES)] * 6)


@given(st.sampled_from([*HOSTS[:4], "c.example"]), st.sampled_from(PATHS), st.integers(0, 6))
def test_a_filter_gives_all_pages_with_the_prefix_that_are_on_the_host_or_on_none(
    model, host, path, length
):
    def is_wanted(page):
        own, slash, rest = page.removeprefix("www.").partition("/")
        return own in ("", host.removeprefix("www.")) and (slash + rest).startswith(path[:length])

    given_pages, wanted = (
        sorted(page.removeprefix("www.") for page in pages)
        for pages in (urls_for(model, [], path[:length], host), filter(is_wanted, PAGES))
    )
    assert given_pages == wanted


def test_a_page_far_below_any_section_falls_back_on_the_innermost(model):
    section = model.recommender.index.section
    assert section("b.example/b/" + "x/" * 500) == section("b.example/b/x") != section("/nowhere/x")
