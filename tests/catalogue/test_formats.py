import bz2
import datetime
import gzip
import io
import lzma
import zipfile

import orjson
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from visitprofiles.catalogue import Catalogue, CatalogueError, limits, load_catalogue
from visitprofiles.settings import Settings

SITE, IMAGE = "https://shop.example", "https://cdn.example/k.jpg"
ROWS = [
    {"url": f"{SITE}/kettle", "title": "Café & kettle", "image": IMAGE, "tags": ["tea", "steel"]},
    {"url": f"{SITE}/cups", "title": "Cups", "image": None, "tags": []},
]
CSV = (
    f'url,title,image,tags\n{SITE}/kettle,Café & kettle,{IMAGE},"tea, steel"\n{SITE}/cups,Cups,,\n'
)
RSS = f"""<?xml version="1.0"?><rss xmlns:m="http://search.yahoo.com/mrss/"><channel>
<title>Shop</title><link>{SITE}</link><image><url>{SITE}/logo.png</url></image>
<item><title><![CDATA[Caf&#233; &amp; kettle]]></title><link>{SITE}/kettle?utm_source=rss</link>
<category>Tea</category><category>steel</category><m:content url="{IMAGE}" medium="image"/></item>
<item><title>Cups</title><guid>{SITE}/cups</guid><enclosure url="/a.mp3" type="audio/mpeg"/></item>
</channel></rss>"""
ATOM = f"""<feed xmlns="http://www.w3.org/2005/Atom"><link href="{SITE}"/>
<entry><title type="html">&lt;b>Café&lt;/b> &amp;amp; kettle</title>
<link rel="edit" href="{SITE}/edit"/><link href="{SITE}/kettle"/>
<link rel="enclosure" type="image/jpeg" href="{IMAGE}"/>
<category term="tea"/><category term="7" label="Steel"/></entry>
<entry><title>Cups</title><link rel="alternate" href="{SITE}/cups"/></entry></feed>"""
MERCHANT = f"""<rss xmlns:g="http://base.google.com/ns/1.0"><channel>
<item><g:title>Café &amp; kettle</g:title><g:link>{SITE}/kettle</g:link><g:price>9 EUR</g:price>
<g:image_link>{IMAGE}</g:image_link><g:product_type>Tea &gt; Steel</g:product_type>
<g:availability>in stock</g:availability><g:shipping><g:price>1 EUR</g:price></g:shipping></item>
<item><title>Cups</title><link>{SITE}/cups</link><g:availability>out_of_stock</g:availability></item>
</channel></rss>"""
SITEMAP = f"""<urlset xmlns="http://www.sitemaps.org/schemas/sitemap/0.9" xmlns:i="urn:image"
xmlns:x="http://www.w3.org/1999/xhtml"><url><x:link rel="alternate" hreflang="de" href="/de"/>
<loc>\n {SITE}/kettle </loc><i:image><i:loc>{IMAGE}</i:loc></i:image></url>
<url><loc>{SITE}/cups</loc></url></urlset>"""


def parquet(table):
    table.write_parquet(buffer := io.BytesIO())
    return buffer.getvalue()


def zipped(*texts):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        for number, text in enumerate(texts):
            archive.writestr(f"{number}.csv", text)
    return buffer.getvalue()


@pytest.fixture
def read(tmp_path):
    def read(data, **options):
        (path := tmp_path / "catalogue").write_bytes(
            data.encode() if isinstance(data, str) else data
        )
        return load_catalogue(Settings(catalogue=str(path), **options))

    return read


def only(**row):
    return Catalogue.of([{"url": "/a", **row}], Settings()).entries[0]


SAME = {
    "csv": CSV,
    "spreadsheet": "\ufeffStock;;\r\n\r\nLink;Name;Image URL;Tags\r\n"
    f"{SITE}/kettle;Café & kettle;{IMAGE};tea|steel\r\n;;;\r\n{SITE}/cups; Cups ;;\r\n",
    "utf-16": CSV.encode("utf-16"),
    "gzip": gzip.compress(CSV.encode()),
    "bzip2": bz2.compress(RSS.encode()),
    "xz": lzma.compress(ATOM.encode()),
    "zip": zipped(CSV),
    "json lines": b"\r\n\r\n".join(map(orjson.dumps, ROWS)),
    "json": orjson.dumps(ROWS, option=orjson.OPT_INDENT_2),
    "parquet": parquet(pl.DataFrame(ROWS)),
    "rss after a blank line": "\ufeff\n" + RSS,
    "rss in latin-1": RSS.replace('"?>', '" encoding="iso-8859-1"?>')
    .replace("&#233;", "é")
    .encode("latin-1"),
    "atom in utf-16": ATOM.encode("utf-16"),
    "merchant": MERCHANT,
}


@pytest.mark.parametrize("name", SAME)
def test_every_format_gives_the_same_pages(read, name):
    catalogue = read(SAME[name])
    assert [(it.page, it.title, it.image, it.tags) for it in catalogue.entries] == [
        ("shop.example/kettle", "Café & kettle", IMAGE, ("tea", "steel")),
        ("shop.example/cups", "Cups", None, ()),
    ]
    assert not catalogue.problems.counts


def test_a_sitemap_as_xml_or_as_text(read):
    pages = ["shop.example/kettle", "shop.example/cups"]
    assert [(it.page, it.image) for it in read(SITEMAP).entries] == [
        (pages[0], IMAGE),
        (pages[1], None),
    ]
    assert [it.page for it in read(f"{SITE}/kettle\r\n\r\n{SITE}/cups").entries] == pages


def test_a_merchant_feed_gives_availability_and_its_other_columns(read):
    table = f'id\tlink\ttitle\tavailability\tprice\n1\t{SITE}/p\t12" pizza\tout of stock\t9 EUR\n'
    kettle, cups = read(MERCHANT).entries
    (pizza,) = read(table).entries
    assert (kettle.available, cups.available, pizza.available) == (True, False, False)
    assert kettle.fields == {"price": "9 EUR", "product_type": "Tea > Steel"}
    assert (pizza.title, pizza.fields) == ('12" pizza', {"id": "1", "price": "9 EUR"})


def test_parquet_values_pass_through_as_json(read):
    row = {"url": "/a", "price": 9.5, "on": datetime.date(2026, 1, 2), "x": float("nan"), "b": b"1"}
    assert read(parquet(pl.DataFrame([row]))).entries[0].fields == {
        "price": 9.5,
        "on": "2026-01-02",
    }


@pytest.mark.parametrize(
    ("values", "available"),
    [
        (
            [True, "TRUE", "yes", 1, "12", "1.0", "", None, "WAHR", "https://schema.org/InStock"],
            True,
        ),
        ([False, "False", "no", 0, "0,0", "-1", "FAUX", "Sold out", "ask us", ["yes"]], False),
    ],
)
def test_availability_as_people_write_it(values, available):
    assert [only(available=value).available for value in values] == [available] * len(values)


def test_a_row_of_totals_is_no_page_but_a_table_of_slugs_is_read(read):
    assert [it.page for it in read("url,price\n/a,1\n/b,2\nTotal,3\n").entries] == ["/a", "/b"]
    assert [it.page for it in read("url\na\nb.html\n").entries] == ["/a", "/b.html"]


def test_a_bad_row_is_reported_and_costs_no_other(read):
    urls = [
        "javascript:alert(1)//a.b/",
        "mailto:a@b.example",
        "/logo.png",
        "",
        "shop/a",
        "/b",
        "/c",
    ]
    catalogue = read("url,title,available\n" + "".join(f"{url},T,maybe\n" for url in urls))
    assert [it.page for it in catalogue.entries] == ["/shop/a", "/b", "/c"]
    assert sorted(catalogue.problems.counts.values()) == [1, 3, 3]
    assert "`available` is not true or false, such as 'maybe'" in catalogue.problems.sentences()[-1]


@pytest.mark.parametrize(
    ("given_image", "image"),
    [
        ("javascript:alert(1)", None),
        (" JaVa\tScript:alert(1)", "/JaVa%20Script:alert%281%29"),
        ("data:image/svg+xml,<svg/>", None),
        ("//cdn.example/a b.jpg", "https://cdn.example/a%20b.jpg"),
        ("/\\other.example/a.jpg", "/%5Cother.example/a.jpg"),
        ("img/é.jpg", "/img/%C3%A9.jpg"),
        ("https://[x/a.jpg", None),
    ],
)
def test_an_image_is_a_web_address_or_nothing(given_image, image):
    assert only(image=given_image).image == image


PIECES = [
    "/",
    "//",
    "\\",
    "https://",
    "javascript:",
    "a.b",
    '"',
    "'",
    "<",
    " ",
    "\n",
    "#",
    "é",
    "%",
]


@settings(derandomize=True, max_examples=300)
@given(st.lists(st.sampled_from(PIECES), max_size=7).map("".join))
def test_links_and_images_are_safe_in_an_attribute(text):
    catalogue = Catalogue.of([{"url": text}, {"url": "/a", "image": text}], Settings())
    listing = catalogue.for_log(pl.Series(["/"]), [1])
    for entry in listing.entries:
        assert entry.link.startswith("/") and not entry.link.startswith("//")
        assert (entry.image or "/").startswith(("/", "https://"))
        assert not set(entry.link + (entry.image or "")) & set("\"'<> \n\\")


BOMB = '<!DOCTYPE rss [<!ENTITY a "aa"><!ENTITY b "&a;&a;">]><rss>&b;</rss>'
REFUSED = {
    "DTD of its own": BOMB,
    "nests over": "<rss>" + "<a>" * 100,
    "cut short": SITEMAP[:-20],
    "web page": "<!doctype html><html><body>Down for maintenance".replace("doctype", "DOCTYPE"),
    "no sitemap or feed": "<products/>",
    "is empty": " \n",
    "lists no page": "url,title\n",
    "no table with a column `url`": "sku,title\n1,Cups\n",
    "No row has a `url`": '{"sku": 1}',
    "Line 2 is not JSON": '{"url": "/a"}\n{"url": "/b',
    "Line 2 is not UTF-8": CSV.encode("cp1252"),
    "line 2: the row has a quote": 'url,title\n/a,"Cups\n/b,Pots\n',
    "archive is damaged": gzip.compress(CSV.encode())[:-9],
    "damaged or unfinished Parquet": parquet(pl.DataFrame(ROWS))[:-9],
    "Save it as CSV": zipped(CSV, CSV),
}


@pytest.mark.parametrize("cause", REFUSED)
def test_a_broken_file_is_refused_with_its_cause(read, cause):
    with pytest.raises(CatalogueError, match=f"catalogue .*{cause}"):
        read(REFUSED[cause])


LARGE = {
    "file": (b"url\n" + b" " * 2**21, "over 1 MiB"),
    "archive": (gzip.compress(b" " * 2**24), "over 1 MiB"),
    "repeated value": (parquet(pl.DataFrame({"url": ["/" + "a" * 2**18] * 9})), "over 1 MiB"),
    "csv": ("url\n" + "/a\n" * 11, "over 10 rows"),
    "json brackets": ('{"url":"/a","b":[' + "{}," * 99 + "{}]}", "opens over 100 objects"),
    "json lines": ('{"url":"/a"}\n' * 11, "over 10 rows"),
    "sitemap": ("<urlset>" + "<url/>" * 11, "over 10 rows"),
    "parquet": (parquet(pl.DataFrame({"url": ["/a"] * 11})), "over 10 rows"),
    "columns": ("url" + ",a" * 201 + "\n/a\n", "over 200 columns"),
}


@pytest.mark.parametrize("name", LARGE)
def test_input_past_a_limit_is_refused(read, monkeypatch, name):
    monkeypatch.setattr(limits, "MAX_BYTES", 2**20)
    monkeypatch.setattr(limits, "MAX_ROWS", 10)
    monkeypatch.setattr(limits, "MAX_JSON_BRACKETS", 100)
    with pytest.raises(CatalogueError, match=LARGE[name][1]):
        read(LARGE[name][0])


@pytest.mark.parametrize("start", ['<rss a="', "<rss><item>"])
def test_an_endless_element_is_refused(read, start):
    with pytest.raises(CatalogueError, match="An element is over 4 MiB"):
        read(start + "a" * 7 * 2**20)


def test_fields_that_an_answer_could_not_hold_are_cut():
    deep = orjson.loads("[" * 300 + "]" * 300)
    assert only(text="a" * 20_000).fields == only(deep=deep).fields == {}


@pytest.mark.parametrize(
    "feed",
    [
        f'<feed xml:base="{SITE}/tea/"><entry><link href="green"/></entry></feed>',
        f'<feed xml:base="{SITE}"><entry xml:base="/tea/"><link href="green"/></entry></feed>',
        f'<feed xml:base="http://["><entry><link href="{SITE}/tea/green"/></entry></feed>',
        '<rss xmlns:f="http://rssnamespace.org/feedburner/ext/1.0"><channel><item>'
        "<link>http://feedproxy.example/~r/tea/~3/x/</link>"
        f"<f:origLink>{SITE}/tea/green</f:origLink></item></channel></rss>",
    ],
)
def test_a_feeds_link_is_the_pages_own_url(read, feed):
    assert [it.page for it in read(feed).entries] == ["shop.example/tea/green"]


@pytest.mark.parametrize("title", [{"rendered": "Tea"}, ["Tea"]])
def test_a_title_that_is_not_text_is_reported_and_not_shown(title):
    catalogue = Catalogue.of([{"url": "/a", "title": title}], Settings())
    assert catalogue.entries[0].title is None
    assert "have no title" in catalogue.problems.sentences()[-1]


@pytest.mark.parametrize("row", [{"stock_status": "outofstock"}, {"is_in_stock": False}])
def test_sold_out_is_known_under_the_names_that_shops_export(row):
    assert not only(**row).available
