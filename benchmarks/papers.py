"""The results of Krishnapuram et al. (2001), on data at hand: python -m benchmarks.papers

Tables V to VIII are on NASA's sessions. The snippets and documents are docstrings from four
installed packages, with those of unrelated modules planted among them. `--only` picks one part.
"""

import time
from collections import Counter
from functools import partial
from importlib import import_module

import numpy as np
from numpy.random import default_rng
from sklearn.metrics import adjusted_rand_score
from threadpoolctl import threadpool_limits

from benchmarks.harness import print_table
from benchmarks.nasa import every_session, first_window
from benchmarks.parts import run_parts
from benchmarks.scoring import labels_of
from visitprofiles import clustering
from visitprofiles.documents import find_topics
from visitprofiles.profiles import fit_profiles
from visitprofiles.sessions import PageSets, url_path
from visitprofiles.settings import Settings

SIZES = (1605, 2668, 2913, 5956, 8777, 11_074, 12_586)
THEMES = ("scipy.linalg", "scipy.signal", "sklearn.datasets", "sklearn.metrics")
STRAYS = """bisect cmd colorsys filecmp fileinput ftplib getopt gettext glob imaplib locale
mimetypes netrc pickle poplib sched shelve shlex smtplib socketserver tarfile timeit tokenize uuid
wave webbrowser zipimport"""


def published(name, dissimilarity, seed=0):
    fit = clustering.fit_rfcm if name == "rfcm" else clustering.fit_medoids
    method = clustering.METHODS["lfcmdd" if name == "rfcm" else name].as_published()
    return fit(dissimilarity, None, method, rng=default_rng(seed))


def table_5(scale):
    """CPU time, with dissimilarities worked out as each method needs them."""
    published("lfcmdd", every_session(first_window(100).sessions))
    rows = []
    for size in SIZES:
        dissimilarity, runs = every_session(first_window(int(size * scale)).sessions), []
        for name in "lfcmdd", "fcmdd", "rfcm":
            with threadpool_limits(1):  # Idle threads of BLAS spin, which would count as work.
                started = time.process_time()
                fit = published(name, dissimilarity)
                runs.append((time.process_time() - started, fit.iterations))
        cells = [f"{seconds / runs[0][0]:.1f} ({iterations})" for seconds, iterations in runs]
        rows.append([f"{len(dissimilarity):,}", f"{runs[0][0]:.2f}", *cells])
    header = ["sessions", "LFCMdd, s", "LFCMdd", "FCMdd", "RFCM"]
    print_table("Table V: CPU time over LFCMdd's (iterations)", header, rows)


def tables_6_to_8(scale):
    window = first_window(int(SIZES[0] * scale))
    sessions, dissimilarity = window.sessions, every_session(window.sessions)
    matrix = dissimilarity.between(np.arange(len(sessions)))

    def by_paper(name, seed, merge):
        fit = published(name, dissimilarity, seed)
        memberships = clustering.fuzzy_memberships(fit.distances, 1.5)
        groups = clustering.spanning_tree_groups(fit.distances[fit.medoids], memberships)
        return groups[memberships.argmax(axis=1)] if merge else memberships.argmax(axis=1)

    def by_service(seed):
        return labels_of(fit_profiles(window, None, Settings(seed=seed), now_ms=0), sessions)

    labellers = {
        f"{name}, {'merged' if merge else 'not merged'}": partial(by_paper, name, merge=merge)
        for merge in (False, True)
        for name in ("lfcmdd", "fcmdd")
    }
    rows = []
    for name, labeller in (labellers | {"the service": by_service}).items():
        runs = [separation(matrix, profiles(labeller(seed))) for seed in range(10)]
        rows.append([name, *(f"{mean:.3f}" for mean in np.mean(runs, axis=0))])
    title = f"Tables VI and VII: means of ten seeds. All pairs are at {matrix.mean():.3f}"
    print_table(title, ["", "profiles", "largest share", "within", "between"], rows)

    sets, urls = PageSets.of(sessions), sessions.urls.to_list()
    rows = [
        [len(members), f"{within(matrix, members):.3f}", strengths(sets.take(members), urls)]
        for members in profiles(by_service(0))
    ]
    print_table("Table VIII: the service", ["sessions", "within", "summed strengths"], rows)


def profiles(labels):
    """Return the sessions of each cluster that has 1% of them, largest first."""
    sizes = Counter(labels[labels >= 0]).most_common()
    return [np.flatnonzero(labels == label) for label, size in sizes if size >= len(labels) / 100]


def within(matrix, members):
    return matrix[np.ix_(members, members)].sum() / max(1, len(members) * (len(members) - 1))


def separation(matrix, groups):
    between = [matrix[np.ix_(a, b)].mean() for a in groups for b in groups if a is not b]
    inside = np.mean([within(matrix, members) for members in groups])
    return len(groups), len(groups[0]) / len(matrix), inside, np.mean(between or [np.nan])


def strengths(sets, urls):
    """Sum equation 22 over each section."""
    sections = Counter("/".join(url_path(urls[page])[:2]) for page in sets.pages)
    return ", ".join(f"/{name} {n / len(sets):.2f}" for name, n in sections.most_common(3))


def texts(_scale):
    themed = [
        (theme, docstring)
        for theme, module in enumerate(map(import_module, THEMES))
        for name in module.__all__
        if callable(member := getattr(module, name)) and (docstring := member.__doc__)
    ]
    strays = [(-1, import_module(name).__doc__) for name in STRAYS.split()]
    truth, whole = zip(*themed, *strays, strict=True)
    truth, rows = np.array(truth), []
    for corpus in [" ".join(text.split()[:30]) for text in whole], whole:
        for retention in 1, 0.75, "auto":
            runs = [find_topics(corpus, 4, retention=retention, seed=seed) for seed in range(5)]
            means = np.mean([text_figures(found, truth) for found in runs], axis=0)
            rows.append([runs[0].kind, retention, *(f"{mean:.2f}" for mean in means)])
    header = ["", "retention", "planted removed", "others removed", "adjusted Rand", "top keyword"]
    print_table(
        f"{len(themed)} texts and {len(strays)} outliers: means of five seeds", header, rows
    )


def text_figures(found, truth):
    labels = np.full(len(truth), -1)
    for label, topic in enumerate(found.topics):
        labels[topic.members] = label
    removed, scored = labels < 0, (labels >= 0) & (truth >= 0)
    return (
        removed[truth < 0].mean(),
        removed[truth >= 0].mean(),
        adjusted_rand_score(truth[scored], labels[scored]),
        np.mean([max(topic.keywords.values()) for topic in found.topics]),
    )


if __name__ == "__main__":
    run_parts(__doc__, table_5, tables_6_to_8, texts)
