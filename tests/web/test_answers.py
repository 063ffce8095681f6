import asyncio
import gc
import random
import weakref
from dataclasses import replace
from functools import partial
from urllib.parse import parse_qs

import orjson
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tests.support.api import ADDRESS, AGENT, HABITS, browse, client_for, model_of, service_with
from visitprofiles.catalogue import Catalogue
from visitprofiles.profiles.audiences import AudienceClassifier
from visitprofiles.profiles.bytes_cache import BytesCache
from visitprofiles.recommend import Query
from visitprofiles.settings import Settings
from visitprofiles.web.batches import BatchRanker
from visitprofiles.web.decoding import _fields


@pytest.fixture(scope="module")
def model():
    return model_of(HABITS * 20)


async def ask(service, **lookup):
    async with client_for(service) as client:
        return (await client.post("/v1/recommendations", json=lookup)).raise_for_status().json()


def urls(answer):
    return [page["url"] for page in answer["recommendations"]]


async def test_excluded_pages_make_room_in_any_spelling_and_do_not_steer_the_list(model):
    service, page = service_with(model), ["/docs/configure"]
    before = urls(await ask(service, page=page, limit=100))
    exclude = ["https://example.com/docs/deploy/?utm_source=x", "/shop/kettle", "/x.css", "/no"]
    after = urls(await ask(service, page=page, limit=3, exclude=exclude))
    assert before[0] == "/docs/deploy"
    assert after == [url for url in before if url not in ("/docs/deploy", "/shop/kettle")][:3]


async def test_an_answer_names_the_pages_that_it_did_not_know(model):
    answer = await ask(service_with(model), page=["/docs/install/", "/nowhere", "/style.css"])
    assert answer["unknown_pages"] == ["/nowhere", "/style.css"]


async def test_a_joined_session_is_not_read_from_under_earlier_rules(model):
    service = service_with(model)
    await browse(service, ["/shop/kettle"], visitor_id="u-17")
    lookup = {"visitor_id": "u-17", "ip": ADDRESS, "user_agent": AGENT}
    assert (await ask(service, **lookup))["visitor_found"]
    service.rules.current = replace(service.rules.current, mask=12345)
    assert not (await ask(service, **lookup))["visitor_found"]


async def test_lookups_that_arrive_together_are_answered_as_each_would_be_alone(model):
    """There are more of them than one call of the kernels takes."""
    rng, pages = random.Random(0), [*model.named_pages(), "/docs/new"]
    lookups = [
        {
            "page": rng.choices(pages, k=rng.randrange(5)),
            "exclude": rng.choices(pages, k=rng.randrange(3)),
            "prefix": rng.choice(["", "", "/docs/", "/none"]),
            "limit": rng.randrange(1, 8),
        }
        for _ in range(80)
    ]
    async with client_for(service_with(model, audience=["buyers=/shop/"])) as client:
        asking = [partial(client.post, "/v1/recommendations", json=it) for it in lookups]
        alone = [(await each()).json() for each in asking]
        together = [it.json() for it in await asyncio.gather(*(each() for each in asking))]
    assert together == alone
    for it, answer in zip(lookups, together, strict=True):
        expected, _ = model.recommend(it["page"], it["limit"], it["prefix"], "", it["exclude"])
        assert answer["recommendations"] == expected


async def test_a_lookup_that_raises_fails_no_other_of_its_batch(model):
    ranker = BatchRanker(model, AudienceClassifier.of(None, ()), is_public=False)
    good, bad = Query(["/docs/install"], 3), Query(["/docs/install"], None)
    first, failed, last = await asyncio.gather(
        *map(ranker.rank, [good, bad, good]), return_exceptions=True
    )
    assert isinstance(failed, TypeError)
    assert orjson.dumps(first) == orjson.dumps(last) == orjson.dumps(await ranker.rank(good))


async def test_an_earlier_model_and_catalogue_are_freed_without_a_collection(model):
    catalogue = Catalogue.of([{"url": page} for page in HABITS[0]], Settings())
    service = service_with(model.with_catalogue(catalogue))
    del catalogue
    earlier = weakref.ref(service.model.recommender.listing)
    async with client_for(service) as client:
        gc.disable()
        try:
            await client.get("/v1/recommendations?page=/docs/install")
            service.model = model
            assert earlier() is None
        finally:
            gc.enable()


@given(
    st.lists(st.sampled_from(["page", "=", "&", "+", "%2", "F", "%C3", "%A9", "é"])).map("".join)
)
def test_a_query_is_read_as_the_standard_library_reads_it(text):
    query = "&".join(f"page={part}" for part in text.split("&")) + "&&limit"
    expected = parse_qs(query, keep_blank_values=True)
    assert _fields(query.encode()) == {"page": expected["page"], "limit": ""}


def test_a_cache_of_bytes_stays_bounded_under_a_flood_of_keys():
    cache = BytesCache(str.encode)
    for number in range(20_000):
        assert cache[key := f"{number:2000}"] == key.encode()
    assert 0 < len(cache) < 5000
