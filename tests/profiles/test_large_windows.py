"""What a fit does to save time on a large window, shown on a small one with the limits lowered."""

from dataclasses import replace

import pytest

from tests.profiles.test_fitting import fit, traffic_of
from tests.support.views import START_MS
from visitprofiles.model import train, training
from visitprofiles.model.training import train_on_profiles
from visitprofiles.profiles import tuning
from visitprofiles.profiles.grouping import algorithms, inputs
from visitprofiles.sessions import recent_window
from visitprofiles.settings import Settings


@pytest.fixture(scope="module")
def window():
    return recent_window(traffic_of("deep").views, Settings())


def test_labelling_in_parts_changes_nothing(window, monkeypatch):
    whole = fit(window).message
    monkeypatch.setattr(algorithms, "_LABELLED_AT_ONCE", 100)
    assert fit(window).message == whole


def test_the_algorithm_that_is_not_served_is_reported_from_a_sample(window, monkeypatch):
    whole = fit(window).message
    monkeypatch.setattr(tuning, "COMPARED_SESSIONS", len(window.sessions) // 2)
    sampled = fit(window).message
    assert (sampled.profiles, sampled.runs[0]) == (whole.profiles, whole.runs[0])
    assert sampled.runs[1] != whole.runs[1]
    assert sampled.runs[1].chi_square == pytest.approx(whole.runs[1].chi_square, rel=0.15)


def test_paths_are_checked_by_every_fifth_fit_and_after_any_large_change(window, monkeypatch):
    monkeypatch.setattr(tuning, "PATHS_CHECK_SESSIONS", 1000)
    monkeypatch.setattr(tuning, "NEW_SEARCH_SUPPORT", 0)
    choose, checks = inputs.choose_hierarchy, []
    monkeypatch.setattr(inputs, "choose_hierarchy", lambda *it: checks.append(1) or choose(*it))
    model, counts = None, []
    for _ in range(6):
        model = fit(window, model)
        counts.append(len(checks))
    assert counts == [1, 1, 1, 1, 1, 2]
    fit(window, model, min_share=0.02)
    fit(replace(window, sessions=window.sessions.take(window.sessions.lengths > 1)), model)
    assert len(checks) == 4


def test_training_on_threads_gives_the_model_of_its_steps_in_turn(window):
    def stored(model):
        return replace(model, profiles=replace(model.profiles, seconds={})).to_bytes()

    previous = None
    for _ in range(2):
        profiles = fit(window, previous and previous.profiles)
        in_turn = train_on_profiles(window, profiles, previous, Settings())
        previous = train(window, previous, Settings(), now_ms=START_MS)
        assert stored(previous) == stored(in_turn)
        pages = ["/hiking/"]
        assert previous.recommend(pages, 10)[0] == in_turn.recommend(pages, 10)[0]


def test_a_fit_that_fails_leaves_no_thread_waiting(window, monkeypatch):
    monkeypatch.setattr(training, "ProfileFit", lambda *_: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        train(window, None, Settings(), now_ms=START_MS)
