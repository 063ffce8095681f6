import numpy as np
import pytest

from tests.support.api import ADDRESS, AGENT, HABITS, browse, client_for, model_of, service_with
from tests.support.views import START_MS, pages_of
from visitprofiles.model import Model
from visitprofiles.profiles import fit_profiles
from visitprofiles.profiles.audiences import AudienceClassifier
from visitprofiles.sessions import whole_window
from visitprofiles.settings import Settings
from visitprofiles.simulation import Site, simulate

RULES = ["developers=/docs/install", "buyers=/shop/", "buyers=/cart", "nobody=/closed/"]


async def audiences(service, **lookup):
    async with client_for(service) as client:
        answer = (await client.post("/v1/memberships", json=lookup)).json()
    return {each["name"]: round(each["membership"], 2) for each in answer["audiences"]}


async def test_audiences_are_answered_before_the_first_model_by_their_prefixes():
    service = service_with(None, audience=RULES)
    assert await audiences(service, page=["https://example.com/shop/new?x=1"]) == {"buyers": 1}
    assert await audiences(service, page=["/docs/deploy"]) == {}
    assert await audiences(service, page=["/cart", "/a", "/b", "/c"]) == {"buyers": 0.5}
    assert await audiences(service, page=["/cart", "/a", "/b", "/c", "/d"]) == {}
    await browse(service, ["/docs/install", "/blog/launch"])
    assert await audiences(service, ip=ADDRESS, user_agent=AGENT) == {"developers": 0.71}


async def test_a_server_without_the_setting_takes_the_audiences_of_the_stored_model():
    model = Model.from_bytes(model_of(HABITS * 20, audience=RULES).to_bytes())
    assert await audiences(service_with(model), page=["/docs/deploy"]) == {"developers": 1}
    own = service_with(model, audience=["readers=/blog/"])
    assert await audiences(own, page=["/blog/launch"]) == {"readers": 1}


def test_an_audience_outlives_its_visitors_and_tells_nothing_of_too_few():
    message = model_of([*HABITS * 20, ["/closed/door"]], audience=RULES).message
    assert [(it.name, it.sessions) for it in message.audiences] == [
        ("developers", 60),
        ("buyers", 40),
        ("nobody", 0),
    ]
    assert "/closed/door" not in message.model_dump_json()
    assert len(model_of([], audience=RULES).message.audiences) == 3


@pytest.mark.parametrize("layout", ["deep", "flat"])
def test_a_few_pages_take_in_their_planted_profile_and_lookups_agree_with_the_window(layout):
    site = Site(layout, profiles=4, pages=200)
    traffic = simulate(site, START_MS, START_MS + 3_600_000, 40, noise=0)
    settings = Settings(audience=[f"it={url}" for url in site.urls[site.fronts[1] :][:4]])
    window = whole_window(traffic.views, settings)
    classifier = AudienceClassifier.of(fit_profiles(window, None, settings, now_ms=1), ())
    (memberships,) = classifier.session_memberships(window.sessions)
    planted = dict(traffic.truth.select("visitor", "profile").rows())
    is_planted = np.array([planted[visitor] == 1 for visitor in window.sessions.visitors.tolist()])
    assert (memberships[is_planted] > 0).mean() > 0.9
    assert (memberships[~is_planted] >= 0.7).mean() < 0.02
    looked_up = classifier.memberships(pages_of(window.sessions)[:200])[:, 0]
    assert looked_up == pytest.approx(memberships[:200], abs=1e-5)
