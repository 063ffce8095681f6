"""The tuned constants of the recommender. The signals' prior weights are in `signals.py`.

`python -m benchmarks.recommendations` guards accuracy under all of them. Each heading names what
else does: a benchmark, or a file in `tests/recommend/`. A comment says what a constant trades off,
not that its exact value was measured to be best.
"""

# Counting: test_counts.py, test_training.py, and the benchmark `recluster` for time

DEPTH = 6
"""How many of a session's latest distinct pages say what comes next. Counts grow with it."""
FURTHER_BACK_PAGES = 4
"""How many earlier pages are each counted in a pair with the last. Counts grow with it."""
VOTES_PER_VISITOR = 2
"""So that one client can't push a page, while a regular reader still counts for more than one."""
MAX_PAGES, MAX_COUNTS = 100_000, 600_000
"""They cap the stored model. The most viewed pages and the largest counts stay."""
MIN_COUNT = 0.05
"""A count that has decayed to less is dropped: one vote lasts a little over four half-lives."""
BATCH_MS = 3_600_000
"""Closed sessions join the decayed counts this often, as each batch rewrites all the counts."""
MAX_BATCH_VIEWS, MAX_FRESH_VIEWS = 2_000_000, 500_000
"""They bound the time of a first model, and of the open sessions that every model counts anew."""

# Rows: test_lookups.py, and the benchmark `lookups` for time

ROW_LENGTH = 40
"""The likeliest pages that a row keeps. A lookup's time grows with it."""
SMOOTHING_VOTES = 3
"""Added to every row's total, so that a row of few votes leaves room for the others."""
MAX_PAIR_COUNTS = 200_000
"""Caps each table that is keyed by a pair of pages. The rows of fewest votes go."""
TRENDING_SESSIONS = 1000
"""A number of sessions and not a time, so that it suits both quiet and busy sites."""
SECTION_LEVELS = 5
"""A rare page that is deeper falls back on its folder at this depth."""

# Words: test_similar_pages.py, and the benchmark `catalogue`.

WORD_MAX_SHARE = 0.9
"""A word in more of the pages, such as the site's name in a title, tells none apart."""
COMPARED_PAGES = 768
"""Bounds a lookup's time. Of a common word only the busiest pages are compared, so a new page is
found by its rarer words."""
SIMILAR_LENGTH = 16
"""The pages in each row that is found by words. A lookup's time grows with it."""
SIMILAR_POWER, SIMILAR_SMOOTHING = 2, 0.1
"""A row holds cosines to this power, over their sum plus this: one shared word is weak evidence."""
TAG_POWER, TAG_SMOOTHING = 4, 5.0
"""The other row holds a page's sessions times its share of the tags to this power, so that all the
tags count for far more than one. This many sessions are added to their sum."""
UNSEEN_PAGE_VOTES = 0.3
"""Added to each page's sessions, so that one that nobody has viewed has a chance."""
SLUG_PAGES = 5000
"""Without a catalogue, the busiest pages are found by their slugs. Each model indexes them anew."""

# Blending: test_counts.py

FADE = 0.7
"""Within a signal, each page further back in the session counts for this much of the one after."""
MIN_MEMBERSHIP = 0.05
"""A profile with less is not read, which spares a lookup most profiles' rows."""
FILLER_SHARE, FILLER_FADE = 0.01, 0.75
"""A page that only pads a list has at most this share of the chance that the signals leave over,
and this much of the score before it. So they stay in order, and sum to little."""

# Fitting the weights: test_training.py

HELD_OUT_SHARE = 0.2
"""With no previous model to score, this share of the latest sessions gives the examples."""
MAX_EXAMPLES = 6000
"""Each costs a lookup and is stored. The latest stay, so the weights follow the site."""
MAX_HELD_OUT_SESSIONS = 3 * MAX_EXAMPLES
"""More than the examples, since many sessions have one page and give none."""
STEPS_PER_SESSION = 30
"""A longer session counts for this many steps, so that a crawl can't set the weights."""
BASE_PRIOR_PRECISION, FEATURE_PRIOR_PRECISION = 2.0, 8.0
"""A site with few steps stays close to the prior weights, and closer still to not varying them."""
COVERAGE_PRIOR_PRECISION = 0.5
"""The same for the coverage's level, which differs far more between sites. If its slopes were as
free, they would take up part of the level, and overshoot for pages with no history."""
LIVE_STEPS_PER_MODEL, LIVE_STEPS, MIN_LIVE_STEPS = 500, 2000, 10
"""The live hit rate: the most steps that one model is scored on, how many the rate is over, and
how many it takes to publish one."""
