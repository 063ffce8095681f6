"""What a web server logs around page views: assets, errors and robots."""

import numpy as np
import polars as pl

from visitprofiles.simulation.clients import BROWSERS
from visitprofiles.simulation.site import Site

ORIGIN = "https://shop.example.com"

_EXTRAS = pl.DataFrame(
    [
        ("GET /static/site.css", 200, 0.25),
        ("GET /static/site.css", 304, 0.15),
        ("GET /static/app.js?v=42", 200, 0.3),
        ("GET /static/fonts/text.woff2", 200, 0.15),
        ("GET /images/photo-{}.webp", 200, 0.9),
        ("GET /favicon.ico", 200, 0.08),
        ("POST /cart", 303, 0.03),
        ("GET /offers/{}", 404, 0.02),
        ("GET /search", 503, 0.003),
    ],
    schema=["request", "status", "chance"],
    orient="row",
)
_CRAWLERS = (
    "Mozilla/5.0 (compatible; Googlebot/2.1; +https://crawler.example.com/bot.html)",
    "Mozilla/5.0 (compatible; bingbot/2.0; +https://crawler.example.net/bingbot.htm)",
    "python-requests/2.32.3",
)
_VIEWS_PER_ROBOT = 400
_ROBOT_REQUESTS = 45


def human_requests(views: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Return a request for each view, followed by those that its page sets off."""
    chances = np.append(1, _EXTRAS["chance"].to_numpy())
    rows, kinds = np.nonzero(rng.random((len(views), len(chances))) < chances)
    extras = _EXTRAS[np.maximum(kinds - 1, 0)].drop("chance")
    is_view = pl.lit(pl.Series(kinds == 0))
    picture = (pl.col("page_number") % 500).cast(pl.String)
    before, after = (pl.col("request").str.splitn("{}", 2).struct[part] for part in (0, 1))
    extra = pl.coalesce(pl.concat_str(before, picture, after), "request")
    return (
        views[rows]
        .hstack(extras)
        .select(
            "time_ms",
            "address",
            "user_agent",
            request=pl.when(is_view).then("GET " + pl.col("page")).otherwise(extra),
            status=pl.when(is_view).then(200).otherwise("status").cast(pl.Int64),
            referrer=ORIGIN + pl.when(is_view).then("previous_page").otherwise("page"),
        )
    )


def robot_requests(site: Site, views: pl.DataFrame, rng: np.random.Generator) -> pl.DataFrame:
    """Return whole visits of robots, within the time that `views` spans.

    Most robots give their name. The others give a browser's, and betray themselves by reading
    robots.txt or by their speed.
    """
    first_ms, last_ms = views["time_ms"][0], views["time_ms"][-1]
    robots = rng.integers(5, size=rng.poisson(len(views) / _VIEWS_PER_ROBOT))
    hasty = robots == 4
    durations_ms = np.where(hasty, 20_000, 240_000)
    starts_ms = first_ms + rng.random(len(robots)) * (last_ms - first_ms - durations_ms)
    visits, steps = np.divmod(np.arange(len(robots) * _ROBOT_REQUESTS), _ROBOT_REQUESTS)
    times_ms = starts_ms[visits] + durations_ms[visits] * steps / _ROBOT_REQUESTS
    pages = rng.integers(site.fronts[-1], size=len(robots))[visits] + steps
    urls = pl.Series([*site.urls, "/robots.txt"])
    pages = np.where((steps == 0) & ~hasty[visits], len(site.urls), pages % site.fronts[-1])
    requests = pl.DataFrame(
        {
            "time_ms": (times_ms // 1000 * 1000).astype(np.int64),
            "host": rng.integers(1, 255, len(robots))[visits],
            "user_agent": pl.Series([*_CRAWLERS, *BROWSERS[:2]]).gather(robots[visits]),
            "page": urls.gather(pages),
        }
    )
    return requests.filter(durations_ms[visits] <= last_ms - first_ms).select(
        "time_ms",
        address=pl.format("203.0.113.{}", "host"),
        user_agent="user_agent",
        request="GET " + pl.col("page"),
        status=pl.lit(200, pl.Int64),
        referrer=pl.lit(None, pl.String),
    )


def combined_lines(requests: pl.DataFrame) -> pl.DataFrame:
    """Return `time_ms` and `line`, in the combined log format and in order of time."""
    requests = requests.sort("time_ms", maintain_order=True)
    seconds = requests["time_ms"].unique(maintain_order=True).cast(pl.Datetime("ms"))
    stamps = seconds.dt.strftime("%d/%b/%Y:%H:%M:%S +0000").gather(requests["time_ms"].rle_id())
    size = pl.col("request").str.len_bytes() * 7919 % 30_011 + 512
    line = pl.format(
        '{} - - [{}] "{} HTTP/1.1" {} {} "{}" "{}"',
        "address",
        pl.lit(stamps),
        "request",
        "status",
        pl.when(pl.col("status") == 304).then(0).otherwise(size),
        pl.col("referrer").fill_null("-"),
        "user_agent",
    )
    return requests.select("time_ms", line=line)
