"""Planted profiles on sites unlike the simulator's."""

import numpy as np
import pytest

from benchmarks.scoring import adjusted_rand, labels_of
from tests.support.views import window_of
from visitprofiles.profiles import fit_profiles
from visitprofiles.settings import Settings

BLOG_AND_HELP = ["/blog/{}", "/help/{}"]
LAYOUTS = {
    "shop beside a blog": [*(f"/shop/{name}/{{}}" for name in "abcd"), *BLOG_AND_HELP],
    "flat shop beside a blog": [*(f"/product/{name}{{}}" for name in "1234"), *BLOG_AND_HELP],
    "two languages": [f"/{tongue}/{name}/{{}}" for tongue in ("en", "de") for name in "abc"],
    "a home for each language": [
        f"/{tongue}/ /{tongue}/{name}/{{}}" for tongue in ("en", "de") for name in "abc"
    ],
    "two hosts": [f"{host}.example/{name}/{{}}" for host in ("www", "shop") for name in "abc"],
    "two sections each": [f"/a{name}/{{}} /b{name}/{{}}" for name in "12345"],
    "routed by query": [f"/index.php?id={name}{{}}" for name in "12345"],
    "twenty profiles": [f"/p/{number}-{{}}" for number in range(20)],
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_groups_with_their_own_pages_stay_apart(layout):
    pools = [
        sorted({url.format(number) for url in urls.split() for number in range(10)})
        for urls in LAYOUTS[layout]
    ]
    rng = np.random.default_rng(0)
    truth = rng.integers(len(pools), size=800)
    window = window_of([rng.choice(pools[at], rng.integers(2, 6), False).tolist() for at in truth])
    model = fit_profiles(window, None, Settings(), now_ms=0)
    assert adjusted_rand(truth, labels_of(model, window.sessions)) > 0.95
