import socket

import httpx
import pytest
from pydantic import ValidationError

from tests.support.api import HABITS, TOKEN, client_for, model_of, running, service_with
from visitprofiles import web
from visitprofiles.errors import UserError
from visitprofiles.settings import Settings
from visitprofiles.web.listeners import url_of

DATA = [
    "/v1/recommendations",
    "/v1/memberships",
    "/v1/profiles",
    "/v1/history",
    "/v1/ingest",
    "/metrics",
]
STATIC = ["/", "/docs", "/openapi.json"]
PROBES = ["/healthz", "/readyz"]


@pytest.fixture(scope="module")
def model():
    return model_of(HABITS * 20)


async def statuses(client, paths, **headers):
    return {(await client.get(path, headers=headers)).status_code for path in paths}


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "192.0.2.1"])
def test_listening_beyond_loopback_without_a_token_is_refused(host):
    with pytest.raises(UserError, match="needs an API token"):
        web.listen(Settings(host=host, port=0))


@pytest.mark.parametrize("token", ["", "short", "sixteen or more with spaces"])
def test_a_weak_token_is_refused(token):
    with pytest.raises(ValidationError, match="16 or more"):
        Settings(api_token=token)


def test_a_port_in_use_is_explained():
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        with pytest.raises(UserError, match=rf"{port}.*in use.*--metrics-port"):
            web.listen(Settings(port=0, metrics_port=port))


async def test_without_a_token_only_this_machines_names_are_answered(model):
    client = client_for(service_with(model))
    for host in "localhost:8080", "127.0.0.1", "[::1]:8080", "LOCALHOST":
        assert await statuses(client, DATA + STATIC, host=host) == {200}
    for host in (
        "other.example",
        "localhost.other.example",
        "127.0.0.1.example:80",
        "",
        "[",
        "a@localhost",
    ):
        assert await statuses(client, DATA + STATIC, host=host) == {403}
        assert await statuses(client, PROBES, host=host) == {200}


async def test_a_token_guards_all_data_under_any_name(model):
    client = client_for(service_with(model, api_token=TOKEN), headers={"host": "api.example"})
    assert await statuses(client, DATA, authorization=f"Bearer {TOKEN}") == {200}
    for wrong in "", TOKEN, f"Basic {TOKEN}", f"Bearer {TOKEN[:-1]}", "Bearer":
        assert await statuses(client, [*DATA, "/v1/profiles/1"], authorization=wrong) == {401}
    assert (await client.post("/v1/recommendations", json={})).status_code == 401
    assert await statuses(client, STATIC + PROBES) == {200}


async def test_other_sites_may_read_answers_only_when_named(model):
    async def allowed(origin, **options):
        client = client_for(
            service_with(model, api_token=TOKEN, **options), headers={"origin": origin}
        )
        asking = {
            "access-control-request-method": "POST",
            "access-control-request-headers": "authorization, content-type",
        }
        before = await client.options("/v1/recommendations", headers=asking)
        answer = await client.get(
            "/v1/recommendations", headers={"authorization": f"Bearer {TOKEN}"}
        )
        return before.status_code == 200, answer.headers.get("access-control-allow-origin")

    assert await allowed("https://a.example") == (False, None)
    named = {"cors_origins": ["https://A.example/"]}
    assert await allowed("https://a.example", **named) == (True, "https://a.example")
    assert await allowed("https://b.example", **named) == (False, None)


async def test_a_process_that_does_not_serve_has_only_metrics_and_probes(model):
    client = client_for(service_with(model, role=["model"]))
    assert await statuses(client, ["/metrics", *PROBES]) == {200}
    assert await statuses(client, DATA[:-1] + STATIC) == {404}


async def test_the_probes_fail_when_the_service_says_so(model):
    service = service_with(model)
    service.healthy = service.ready = lambda: False
    assert await statuses(client_for(service), PROBES) == {503}


def test_the_metrics_port_is_open_and_has_nothing_else(model):
    with running(service_with(model, api_token=TOKEN, metrics_port=0)) as listeners:
        apart = httpx.Client(base_url=url_of(listeners.metrics), headers={"host": "10-1-2-3.pods"})
        assert "visitprofiles_lookups_total" in apart.get("/metrics").text
        assert {apart.get(path).status_code for path in PROBES} == {200}
        assert {apart.get(path).status_code for path in DATA[:-1] + STATIC} == {404}
        assert httpx.get(f"{listeners.url}/metrics").status_code == 401


def test_oversized_requests_are_refused_and_the_server_goes_on(model):
    with running(service_with(model)) as listeners, httpx.Client(base_url=listeners.url) as client:
        path = "/v1/recommendations"
        assert client.get(path, params={"page": "x" * 40_000}).status_code == 414
        assert client.get(path, headers={"cookie": "x" * 40_000}).status_code == 431
        assert client.post(path, content=iter([b" " * 100_000] * 3)).status_code == 413
        for start, status in (b"GET / HTTP/1.1\r\ncookie: ", b" 431 "), (b"GET /", b" 414 "):
            with socket.create_connection(listeners.api.getsockname()) as unfinished:
                unfinished.sendall(start + b"x" * 1_000_000)
                assert status in unfinished.recv(100)
        assert client.get(path).status_code == 200
