"""Pages with little history, and what a large catalogue costs.

`rare` scores the steps from and to pages with under 5 visitors in training. `lookups` compares the
CPU time of a server process's lookups, over HTTP, with and without a catalogue of 100,000 pages.
"""

import argparse
import tempfile
import time
from contextlib import ExitStack
from pathlib import Path
from statistics import median
from unittest.mock import patch

import numpy as np
import polars as pl

from benchmarks.harness import print_table
from benchmarks.lookups import Service, write_inputs
from benchmarks.public_data import public_views
from benchmarks.quality import planted_blog
from tests.support.servers import wait_for
from visitprofiles.catalogue import Catalogue, load_catalogue
from visitprofiles.evaluation import evaluate
from visitprofiles.recommend import tuning
from visitprofiles.recommend.url_rules import matches_rules
from visitprofiles.sessions import whole_window
from visitprofiles.settings import Settings
from visitprofiles.simulation import Site

POSTS, CATALOGUE_PAGES, SITE_PAGES = 2000, 100_000, 20_000
STANDARD = ("popularity", "profiles", "markov", "sequential_rules", "stan")


def blog_catalogue(seed, tags):
    """Tag each post with up to two of the folders that it would have in the `deep` layout."""
    posts, filed = (Site(layout, 8, POSTS, seed).urls for layout in ("dated", "deep"))
    folders = (url.split("/")[1:-1] for url in filed)
    rows = [{"url": url, "tags": own[:tags]} for url, own in zip(posts, folders, strict=True)]
    return Catalogue.of(rows, Settings())


def rare_mrr(views, catalogue):
    rare = evaluate(views, Settings(), catalogue=catalogue, as_deployed=False).rare_pages
    return rare.steps, {name: score.mrr_at_10 for name, score in rare.methods.items()}


def rare(seeds):
    rows = []
    for title, tags in (("tags of topic and subtopic", 2), ("a tag of topic", 1), ("no tags", 0)):
        runs = [
            rare_mrr(planted_blog(POSTS, seed)[0].views, blog_catalogue(seed, tags))
            for seed in range(seeds)
        ]
        steps = [count for count, _ in runs]
        means = {
            name: np.average([scores[name] for _, scores in runs], weights=steps)
            for name in (*STANDARD, "served")
        }
        best = max(STANDARD, key=means.get)
        figures = f"{means['served']:.3f}", f"{means[best]:.3f} {best}"
        rows.append([title, sum(steps), *figures, f"{means['served'] / means[best]:.2f}"])
    header = ["catalogue", "steps", "served", "best standard method", "ratio"]
    print_table(f"Simulated blog, {seeds} seeds: MRR@10 at rare pages", header, rows)

    views, rows = public_views("blog-2016"), []
    urls = whole_window(views, Settings()).sessions.urls
    posts = [{"url": url} for url in urls.filter(matches_rules(urls, Settings()))]
    for title, catalogue in (("none", None), ("the log's posts", Catalogue.of(posts, Settings()))):
        steps, scores = rare_mrr(views, catalogue)
        with patch.object(tuning, "WORD_MAX_SHARE", 0):
            fresh = catalogue and Catalogue.of(posts, Settings())
            without = rare_mrr(views, fresh)[1]["served"]
        best = max(scores[name] for name in STANDARD)
        rows.append([title, steps, *(f"{it:.3f}" for it in (scores["served"], without, best))])
    header = ["catalogue", "steps", "served", "without words", "best standard method"]
    print_table("blog-2016: MRR@10 at rare pages", header, rows)


def write_catalogue(path, site_pages=SITE_PAGES, price="99"):
    """The site's pages and four times as many that nobody has viewed. A tenth are sold out."""
    urls = Site(profiles=12, pages=site_pages).urls
    urls += [f"{url}-v{copy}" for copy in range(CATALOGUE_PAGES // SITE_PAGES - 1) for url in urls]
    steps = pl.col("url").str.strip_chars("/").str.split("/")
    number = pl.int_range(pl.len())
    pl.DataFrame({"url": urls}).select(
        url="https://shop.example.com" + pl.col("url"),
        title=steps.list.reverse().list.join(" ").str.replace_all("-", " ").str.to_titlecase(),
        image=pl.format("https://cdn.example.com/images/{}.jpg", number),
        tags=steps.list.head(2).list.join(","),
        available=number % 10 > 0,
        price=pl.format(f"{{}}.{price} EUR", number % 300),
    ).write_csv(path)


def lookups(rounds, seconds):
    with tempfile.TemporaryDirectory() as name, ExitStack() as servers:
        folder, runs = Path(name), {"none": [], f"{CATALOGUE_PAGES:,} pages": []}
        sessions, _ = write_inputs(folder, 30_000, SITE_PAGES)
        write_catalogue(path := folder / "catalogue.csv")
        started = time.process_time()
        load_catalogue(Settings(catalogue=str(path)))
        print(f"Reading the catalogue takes {time.process_time() - started:.1f} s of CPU.")
        options = "--file", folder / "first.log", "--recluster-every", 3600
        both = [
            servers.enter_context(Service(*options, *more)) for more in ((), ("--catalogue", path))
        ]
        for server in both:
            wait_for(lambda it=server: it.modelled_sessions() >= 0.95 * sessions, "a model", 300)
            answer = server.get((folder / "ours").read_text().partition("\n")[0]).json()
            assert answer["source"] == "session" and len(answer["recommendations"]) == 10, answer
        assert answer["recommendations"][0]["title"]
        for _ in range(rounds):
            for server, results in zip(both, runs.values(), strict=True):
                results.append(server.load(folder / "ours", seconds))
        costs = [[run["cpu_us"] for run in results] for results in runs.values()]
        rows = [
            [
                title,
                f"{median(run['rate'] for run in results):,.0f}",
                f"{median(cost):.0f}",
                f"{median(np.divide(costs[0], cost)):.0%}",
                f"{server.peak_mb():,.0f}",
            ]
            for (title, results), cost, server in zip(runs.items(), costs, both, strict=True)
        ]
    header = ["catalogue", "requests/s", "server CPU µs each", "rate kept, by CPU", "peak MB"]
    print_table("Lookups of 10 pages by visitor", header, rows)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", nargs="?", choices=("rare", "lookups"))
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--rounds", type=int, default=9)
    parser.add_argument("--seconds", type=int, default=2, help="of each run")
    options = parser.parse_args()
    if options.part != "lookups":
        rare(options.seeds)
    if options.part != "rare":
        lookups(options.rounds, options.seconds)


if __name__ == "__main__":
    main()
