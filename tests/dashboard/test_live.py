from playwright.sync_api import expect

from tests.support.api import TOKEN, running, service_with
from visitprofiles.roles import IngestStatus
from visitprofiles.store import StoreUnavailable
from visitprofiles.web.limits import MAX_PAGES


def refresh(page):
    """Do at once what the page does every few seconds."""
    page.evaluate("document.dispatchEvent(new Event('visibilitychange'))")


def test_the_page_waits_for_a_model_and_then_shows_it_unasked(page, models):
    service = service_with(None)
    with running(service) as listeners:
        page.goto(listeners.url)
        expect(page.locator("#overview")).to_contain_text("Waiting for the first model")
        expect(page.locator("#input")).to_contain_text("No line has arrived yet")
        service.model = models[0]
        expect(page.locator(".card")).to_have_count(len(models[0].message.profiles))
    refresh(page)
    expect(page.locator("#trouble")).to_contain_text("This is the last model seen")
    expect(page.locator(".card").first).to_be_visible()


def test_a_new_model_keeps_choice_focus_text_and_scroll(page, models):
    service = service_with(models[0])
    chosen = models[0].message.profiles[1]
    with running(service) as listeners:
        page.goto(listeners.url)
        page.fill("[name=pages]", "/half-typed")
        page.check(f".card [value='{chosen.id}']")
        page.evaluate("getSelection().selectAllChildren(document.querySelector('#validity h2'))")
        page.evaluate("scrollTo(0, 300)")
        service.model = models[1]
        refresh(page)
        labels = [profile.label for profile in models[1].message.profiles]
        expect(page.locator(".card .title")).to_have_text(labels)
    expect(page.locator(f".card [value='{chosen.id}']:checked")).to_be_focused()
    expect(page.locator("#detail header")).to_contain_text(f"Profile {chosen.id}")
    expect(page.locator("[name=pages]")).to_have_value("/half-typed")
    assert page.evaluate("getSelection().toString()") == "Are the profiles real?"
    assert page.evaluate("scrollY") == 300


def test_sessions_cut_by_the_start_of_the_window_make_no_peak(page, models):
    with running(service_with(models[0])) as listeners:
        page.goto(listeners.url)
        page.wait_for_selector("#trend-chart .trace.bars")
        heights = page.evaluate("document.getElementById('trend-chart').data[0].y")
    assert heights == models[0].message.profiles[0].activity[1:]


def test_a_birth_is_listed_and_marked_on_the_chart(page, models):
    with running(service_with(models[1])) as listeners:
        page.goto(listeners.url)
        expect(page.locator(".changes li", has_text="Born")).to_contain_text("/festival/")
        page.check("[value=models]")
        expect(page.locator("#trend-chart .js-line").first).to_be_attached()
        page.locator("#trend-chart .xy2 .point").first.hover(force=True)
        expect(page.locator(".hovertext")).to_contain_text("Born")


def test_with_a_token_the_page_asks_for_it_and_then_looks_up(page, models):
    largest = models[1].message.profiles[0]
    with running(service_with(models[1], api_token=TOKEN)) as listeners:
        page.goto(listeners.url)
        for token in ("wrong", TOKEN):
            expect(page.locator("[name=token]")).to_be_focused()
            page.keyboard.type(token)
            page.keyboard.press("Enter")
            if token != TOKEN:
                expect(page.locator("#sign-in")).to_contain_text("refused that token")
        page.reload()
        with page.expect_response("**/v1/recommendations") as lookup:
            page.click("#lookup-example")
        assert lookup.value.request.post_data_json["page"] == largest.paths[0].pages
        best = [each["url"] for each in lookup.value.json()["recommendations"]]
        assert len(best) == 5
        expect(page.locator(".recommendations .name")).to_have_text(best)
        expect(page.locator("#lookup-answer .legend")).to_contain_text(largest.label)
        page.fill("[name=pages]", "/a\n" * (MAX_PAGES + 1))
        page.click("#lookup .primary")
        expect(page.locator("#lookup-answer .notice")).to_contain_text("page")


def test_trouble_with_ingest_is_spelled_out(page, models):
    service = service_with(models[0])
    statuses = [
        IngestStatus(
            lines=1000,
            outcomes={"unrecognised": 750, "page_view": 250},
            descriptions={"unrecognised": "In no known format", "page_view": "A page"},
            partitions=0,
            lag=0,
            catching_up=False,
            lost_records=12,
            newest_view=None,
            updated_at=None,
            advice=["Set log_format."],
        )
    ]

    async def ingest_status():
        if not statuses:
            raise StoreUnavailable("It is down")
        return statuses[0]

    service.ingest_status = ingest_status
    with running(service) as listeners:
        page.goto(listeners.url)
        expect(page.locator("#input .notice")).to_contain_text(
            ["Is an ingest process running?", "Kafka deleted 12 records", "Set log_format."]
        )
        expect(page.locator("#input .bars li").first).to_contain_text("known format75075%")
        statuses.clear()
        refresh(page)
        expect(page.locator("#trouble")).to_contain_text("The store does not answer")
