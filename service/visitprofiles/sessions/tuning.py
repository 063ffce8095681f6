"""The tuned constants for telling people from robots, and pages from their parts.

`benchmarks/robots.py` guards them on real logs, and `tests/sessions` on made-up ones.
"""

# Pace

CLICK_MS = 2000
"""A step that takes no longer is not a reader's."""
SCRAPED_VIEWS = 5
"""Fewer pages at once may be a browser restoring its tabs."""
CRAWLED = 8
"""Pages reached by no link, or sessions that drew no assets, that are too many for a reader."""
CRAWLED_WITH_ASSETS = 30
"""The same if some drew assets. A feed's subscriber has no referrers, and soon a warm cache."""
CRAWLS = 2
"""The sessions that it takes for a client that loads assets."""
NAMED_REFERRERS = 0.5
"""Of the visitors who load assets, the share whose assets must name their entry page."""
SCRAPED_VIEWS_ANYWHERE = 20
"""So many are a robot's even on a site with no assets to tell by."""
SHARED_ARRIVALS = 3
"""A session too large for one person that comes from search engines this often is several's."""

# One address with ever-new agents, on a site with no assets to tell by

ROTATING_AGENTS = 5
ROTATING_MS = 5000
"""So many agents that nobody else has, one after another this quickly, are no office."""
SLOWLY_ROTATING_AGENTS = 20
"""Nor are this many at any pace, if each views one page and none looks like a person."""

# Referrer spam: real browsers that a program sends to home pages, to advertise the referrer

SPAM_NETWORKS = 15
"""Fewer may be one firm's managed browsers, sent by its intranet."""
SPAM_CLICKERS = 2
"""So many of a referrer's visitors would click on, as others at the home page do, and none does."""
SPAM_LIKENESS = 5
"""Two of them share an agent this many times as often as two of the site's other visitors."""

# How often people load assets

ASSETS_DUE_MS = 60_000
"""A page's assets can be on another partition, which ingest reads a little later."""
MIN_LOADING = 0.4
"""Where fewer people load assets, those in the log are a cache's misses, and say little."""
ELSEWHERE = 0.4
"""A page's assets are served elsewhere if people load them under this share as often as usual."""
OUTAGE = 0.125
"""The same for a stretch of time. There are many more of those, so chance needs more room."""
NEIGHBOURS = 12
"""The fewest people who can show how often assets are loaded, on the site or at some time."""

# Cohorts

PRIOR_PEOPLE = 1.5
"""Every cohort starts with this many people in it, so that a few warm caches prove nothing."""
ROBOT_LOADING = 0.25
"""A cohort is robots if it loads assets under this share as often as people do."""
DOUBTFUL_LOADING = (0.3, 0.9)
"""The same for visitors with no sign of a person, on a site with no robots and with only robots.

So on a clean site 70% of the direct visitors may have a warm cache.
"""
READERS_SHARE = 0.2
"""An agent is people's if this share of its visitors click on, whatever becomes of its assets."""
PERIOD_VISITORS = 100
"""Robots come in waves, so this many visitors in a row count as a cohort too."""
FITTED_VISITORS = 20_000
"""Plenty for a regression with 16 coefficients."""
NEWTON_STEPS = 12
"""Each moves a coefficient by 1 at most, and real ones stay under 5."""

# Parts of pages

PROMPT_MS = 3000
"""Few people pick a link this soon after asking for the page that holds it."""
LOADED_MS = 10_000
"""Scripts and prefetches wait for the page to load. On a blog, 22% of real steps are as quick."""
BURST = 4
"""So many URLs from one referrer, at two a second, are more than a person opens in tabs."""
UNASKED_SHARE = 0.7
"""Of a group's timed requests, for it to be parts. Lazy loading keeps images under 100%."""
CERTAIN_SHARE = 0.25
"""Of all its requests, for a single certain one to decide. Crawlers too make bursts."""
SLOW_SHARE = 0.9
"""The same where most come later than promptly, as people's clicks on a menu also do."""
SHOWN_SHARE = 0.1
"""A group with more of its requests shown, or arriving from a search, holds pages."""
AGREEING_VISITORS = 3
"""How many must agree on a group by prompt requests. It takes twice as many by slower ones."""
OWN_CALL_MS = 60_000
"""A page's script may wait for scrolling before it calls the page's own URL with a query."""
PREFETCH_EXCESS = 2
"""Firefox's quick steps to pages never shown must be this many times as common as others' are."""
MAX_PART_GROUPS = 5000
"""The model keeps the busiest groups of parts, for lookups."""

# Tokens in URLs

MIN_COPIES = 10
"""Fewer URLs of one shape do no harm apart, and may be a small site's pages."""
PRIVATE_SHARE = 0.8
"""Of a shape's URLs that one visitor alone saw. A catalogue's pages are shared more often."""
TOKENS_EACH = 1.5
"""Visitors who see more URLs of a shape on average are browsing a catalogue."""
SEARCH_SHARE = 0.05
"""A shape with more of its views from search engines is a catalogue's."""
