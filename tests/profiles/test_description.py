import numpy as np
import pytest

from tests.sessions.test_dissimilarity import slow_dissimilarity
from tests.support.views import START_MS, window_of
from visitprofiles.profiles import fit_profiles
from visitprofiles.settings import Settings

BOOKS = [["/books/new/a", "/books/new/b", "/books/old/c"]] * 30 + [["/books/new/a"]] * 30
BOOKS += [["/books/old/c", "/books/new/b"]] * 20
MUSIC = [["/music/x", "/music/x", "/music/y"]] * 20 + [
    ["/music/x", "/music/y", "/books/new/a"]
] * 20


def profiles_of(paths, **chosen):
    settings = Settings(hierarchy="paper", **chosen)
    return fit_profiles(window_of(paths), None, settings, now_ms=START_MS).message.profiles


@pytest.fixture(scope="module")
def profiles():
    return profiles_of(BOOKS + MUSIC)


def test_pages_carry_their_weight_and_lift(profiles):
    page = profiles[0].pages[0]
    assert (page.url, page.weight) == ("/books/new/a", 0.75)
    assert page.lift == pytest.approx(0.75 / (80 / 120))


def test_sections_sum_the_weights_of_their_pages(profiles):
    sections = {section.path: section.weight for section in profiles[0].sections}
    assert sections == {"/books/": 2, "/books/new/": 1.375, "/books/old/": 0.625}


def test_doors_paths_and_lengths(profiles):
    music = profiles[1]
    assert music.label == "/music/x"
    assert [(page.url, page.share) for page in music.entry_pages] == [("/music/x", 1)]
    assert {page.url: page.share for page in music.exit_pages} == {
        "/music/y": 0.5,
        "/books/new/a": 0.5,
    }
    assert (music.paths[0].pages, music.paths[0].share) == (["/music/x", "/music/y"], 1)
    assert (music.mean_views, music.mean_duration_seconds, sum(music.activity)) == (3, 20, 40)


def test_distances_are_means_over_pairs_of_sessions(profiles):
    def total(first, second):
        return sum(slow_dissimilarity(a, b) for a in first for b in second)

    assert profiles[0].intra_distance == pytest.approx(total(BOOKS, BOOKS) / (80 * 79), abs=1e-5)
    assert profiles[0].inter_distance == pytest.approx(total(BOOKS, MUSIC) / (80 * 40), abs=1e-5)


def test_a_profile_divides_into_sub_profiles(profiles):
    parts = profiles[0].sub_profiles
    assert len(parts) > 1
    assert sum(part.share for part in parts) == pytest.approx(1)
    assert any({page.url for page in part.pages} == {"/books/new/a"} for part in parts)


def test_sibling_pages_divide_too():
    (profile,) = profiles_of([["/shop/a"]] * 30 + [["/shop/b"]] * 20)
    assert [(part.label, part.share) for part in profile.sub_profiles] == [
        ("/shop/a", 0.6),
        ("/shop/b", 0.4),
    ]


def test_a_large_profile_is_described_from_a_fair_sample():
    large, small = profiles_of([["/a/x"], ["/a/x", "/a/y"]] * 12_000 + [["/b/z"]] * 500)
    assert (large.sessions, small.sessions) == (24_000, 500)
    np.testing.assert_allclose([page.weight for page in large.pages], [1, 0.5], atol=0.02)
    assert small.pages[0].lift == pytest.approx(49)


def test_date_folders_are_no_sections():
    (profile,) = profiles_of([["/blog/2015/03/19/spark/", "/blog/2016/01/02/scala/"]] * 20)
    assert [section.path for section in profile.sections] == ["/blog/"]
