"""The tuned constants of a profile fit, stage by stage.

Each heading names what guards the constants under it: `quality planted` is
`python -m benchmarks.quality planted`, and tests are in `tests/profiles/`. A comment says what a
constant trades off, not that its exact value was measured to be best.
"""

from typing import NamedTuple

from visitprofiles.clustering import Method


class Hysteresis(NamedTuple):
    """A threshold that favours the previous model's choice, so that choices don't flap."""

    to_enter: float
    to_stay: float

    def given(self, held_before: bool) -> float:
        return self.to_stay if held_before else self.to_enter


# Session weights: steadiness crowd, test_one_client_cannot_dominate

MIN_VISITOR_CAP, VISITOR_CAP_SHARE = 3, 0.002
"""One visitor counts for this many sessions, or this share of the number of visitors if more.
A monitor that calls hourly breaks no robot rule, and would otherwise be a profile."""
RECENCY_MS = 15 * 60_000
"""The time constant of the extra weight on new sessions, which gives a new crowd a profile soon."""
MAX_RECENCY_SHARE = 0.5
"""The extra adds at most this share of the window's weight, so that older profiles survive it."""
MAX_SESSION_RECENCY_SHARE = 1 / 3000
"""The most that one session gains, so that a handful on a quiet site make no profile."""

# When to search again: steadiness refits, steadiness crowd, test_steadiness.py

NEW_SEARCH_SUPPORT = 0.5
"""Profiles stay as they are until this share of a profile's least support has come or gone."""
SKETCH_BUCKETS = 1024
"""A power of two. With fewer, sessions that come would more often be hidden by others that go."""
PATHS_CHECK_FITS, PATHS_CHECK_SESSIONS, PATHS_CHECK_GROWTH = 5, 100_000, 0.02
"""Only one fit in this many checks that paths still suffice, if the window has this many sessions
and its size changed by less than this. Paths place every new page, so no new crowd waits."""

# The page hierarchy: quality planted, steadiness identity, test_layouts.py, test_graphs.py

COVISIT_REACH = 3
"""Pages this many views apart are linked. A limit keeps a long session's links linear."""
COVISIT_SESSIONS_TO_LEARN, COVISIT_SESSIONS_TO_CHECK = 150_000, 40_000
"""Sample sizes. It takes fewer sessions to see that paths still suffice than to learn groups."""
PREFIX_SHARE = Hysteresis(0.8, 0.7)
"""A path prefix with this share of the traffic, such as `/en/`, tells no pages apart."""
PATH_MODULARITY = Hysteresis(0.6, 0.5)
"""Paths are used if they reach this share of the learned groups' modularity."""
BIG_FOLDER_SHARE, FOLDER_PURITY = 0.15, Hysteresis(0.7, 0.6)
"""A folder with this share of the links must have this share in one learned group. Otherwise it
hides several, as `/product/` does, and equation 15 would call them all identical."""
LOUVAIN_MAX_SWEEPS = 12
"""Bounds the time of one level, whose late sweeps move few nodes."""
LOUVAIN_MAX_INSIDE_RATIO = 7.0
"""A community with this many times more links inside than to another does not join it.
Modularity alone would fold a small new crowd into any large group that it has a few links to."""
SUBGROUP_RESOLUTION = 2.0
"""Above 1, so that the second level divides groups that the first level kept whole."""
REGROUP_GAIN = 0.02
"""The modularity that fresh groups must gain to replace the previous ones, which unsettles ids."""
COHESIVE_SHARE = 0.75
"""A fresh group with this share of its links inside may break away from a previous group."""
MIN_LINKS = 30
"""With less link weight, a hub or a cohesive group could be chance."""
HUB_LINK_SHARE = Hysteresis(0.005, 0.004)
"""A page with less of all links joins too few sessions to be a hub."""
HUB_MAX_PREFERENCE = Hysteresis(0.12, 0.18)
"""A hub favours no group by more, where 0 is chance and 1 is all of its links."""
BRIDGE_MAX_GROUP_SHARE = 0.6
"""A page with this share of its links in one group belongs to it, and is no bridge."""
BRIDGE_MAX_DIRECT_LIFT = Hysteresis(0.1, 0.15)
"""A bridge is a hub if its two groups have less than this times chance of direct links."""

# Words: quality topics, test_topics.py

WORD_PAGES, WORD_NEIGHBOURS = 2000, 32
"""The busiest pages are each linked to their nearest, in time that is the square of their number.
Other pages are placed by the votes of their words."""
WORD_MAX_SHARE = 0.3
"""A word in more of the pages, such as `item` in `/item-123`, tells none apart."""
WORD_WEIGHTS, WORD_FOLDS = (0.0, 0.125, 0.25, 0.5, 1.0, 2.0), 5
"""What a link between pages of the same words may weigh, in steps of visitors. Each is tried on
each fold."""
UNFITTED_WORD_WEIGHT = 1.0
"""Serves where there are too few steps to fit one, and so words are all that is known."""
AMPLE_LINKS = Hysteresis(30, 40)
"""With this much link weight for the mean page, words would be outvoted, so none is fitted."""
WORD_MIN_STRENGTH = 0.35
"""A word votes if its pages keep to one group by this much, where 0 is chance and 1 is all."""

# Clusters to profiles: quality planted, quality real, steadiness identity, test_layouts.py

MAX_CLUSTERED_OBJECTS = 24_000
"""Past this many distinct sessions, medoids are found and merged on a sample, to bound the time."""
COMPARED_SESSIONS = 50_000
"""The algorithm that is only reported, and not served, runs on a sample of this size."""
RADIUS = 0.26
"""A session further from every profile's medoids, so under about half alike, is unassigned."""
MERGE_REACH, MERGE_GAP = 0.1, 0.65
"""Clusters within the reach always merge. So does a branch that is nearer within itself than to its
neighbour by the gap, which lets broad and narrow profiles exist on one site."""
MERGE_LIFTS = (0.2, 0.5)
"""Clusters co-visited under the first of these times chance are wholly apart, and from the second
their dissimilarity stands. Paths alone would merge `/shop/toys/` and `/shop/tools/`."""
MINOR_BRANCH_SHARE = 0.1
"""A branch with less of a merge's weight does not count as the other's neighbour."""
SAME_GROUP_POWER = 1.25
"""Brings two clusters nearer if they were one group before, and its root parts them if they were
not, so that borders don't flap."""
STAYING_SUPPORT = 0.5
"""A profile stays one down to this share of the support that a new one needs."""
MIXTURE_STATES, MIXTURE_SIZES = 30, (1, 2, 3, 4, 6, 8, 12, 16, 24)
"""A chain's parameters grow with the square of its categories, and each size costs a whole fit."""
MIXTURE_CHOICE_SESSIONS = 20_000
"""The size is chosen on a sample, and only the best is fitted to every session."""

# Ids: steadiness identity, test_identity.py

SAME_OVERLAP = 0.3
"""A profile keeps an id if they share this much of the smaller. Under half, as one can split."""
SAME_SIGNATURE = 0.5
"""The cosine from which a new profile is one that went, come back."""
SIGNATURE_TRAITS, SIGNATURE_POWER = 30, 4
"""A signature keeps this many pages and sections. The power discounts those common elsewhere."""
MAX_DORMANT = 200
"""How many profiles that went are remembered, which caps the stored model."""

# Validity: quality verdicts, test_validity.py

CATEGORIES = 12
"""Few enough to read, and for each profile's chain to have counts in most cells."""
CATEGORY_MIN_SHARE, CATEGORY_MAX_SHARE = 0.002, 0.4
"""A section with less of the traffic is `other`. One with more gives way to its subsections."""
MIN_EVIDENCE = 50
"""The fewest sessions of two or more pages that a verdict needs. Half are held out."""
MAX_HELD_OUT_SESSIONS, MAX_REFIT_SESSIONS, REFIT_SWAPS = 2000, 16_000, 64
"""These bound the time of the test, and of the fit that is made without the held-out sessions."""
PERMUTATIONS, SIGNIFICANCE = 999, 0.01
"""The second is how often data with no structure may pass, and two like profiles be distinct."""
USEFUL_RATIO = 1.25
"""A test that fails is `invalid` if it rules this ratio out, and `unknown` if it can't."""
TEST_MAX_AGE_MS, TEST_MAX_GROWTH = 3_600_000, 1.25
"""The test is reused until it is this old, or the evidence changes by this factor."""
INDISTINCT_DISTANCE = 0.1
"""Equilibria this close, in total variation, are alike however many sessions they have."""

# Descriptions: test_description.py, test_labels.py. Sample sizes bound the time in `recluster`.

SAMPLE_SESSIONS, PATH_SESSIONS = 10_000, 3000
"""How many sessions of each profile its pages, and its typical paths, are counted on."""
DISTANCE_OBJECTS_PER_PROFILE, MAX_DISTANCE_OBJECTS = 200, 3000
"""Distances take all pairs of this sample, so their time is its square."""
DISTANCE_LANDMARKS = 32
"""The sessions that order a profile from core to fringe: one block of the dissimilarity."""
LABEL_MIN_SHARE = Hysteresis(0.06, 0.05)
"""A label names no page, section or word that less of the group viewed."""
LABEL_COVER, LABEL_WORDS_COVER = 0.6, 0.4
"""A page or section that this share of a group views can name it. Words may cover less."""
LABEL_SECTION_COVER = 0.8
"""A section that other groups view too names one only if this share of it goes there."""
LABEL_ONE_NAME = 0.6
"""A label takes a second name unless its first is this common in the group, and this exclusive."""
LABEL_SECTION_FACTOR, LABEL_SECTION_OWNED = 0.85, 0.6
"""A section has at least the sessions of any of its pages, so it is discounted; and more so unless
the group has this share of the sessions that view it."""
LABEL_WORDS, LABEL_WORD_GAIN = 3, 0.07
"""A label has up to this many words, each of which adds this much to what it covers."""
LABEL_HOME_ONLY = Hysteresis(0.85, 0.8)
"""A group is called by the home page alone if this share of it viewed nothing else."""
LABEL_STAYS = 0.8
"""The previous label stays while it covers this share of what a new one would."""
SUB_PROFILE_METHOD = Method(
    clusters=8, swaps=64, candidates=8, max_iterations=2, inertia=0.02, sample_size=2000
)
"""It runs for every profile, so it is brief. Its inertia holds sub-profiles still between fits."""
SUB_PROFILE_REACH = 0.2
"""`MERGE_REACH` for sub-profiles, which are measured one level down and so lie further apart."""
SUB_PROFILE_MIN_SHARE, SUB_PROFILES_MIN_COVER = 0.05, 0.5
"""Parts that are smaller, or that together cover less of the profile, don't describe it."""
