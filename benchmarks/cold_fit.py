"""A cold fit of 50 medoids to NASA's sessions, beside FasterPAM: python -m benchmarks.cold_fit

Each contender starts from the sessions and has a new seed each round. FasterPAM uses every core,
and its matrix is built by this project's kernel. It takes no weights, so every session is a row.
It runs twice: as its manual shows, and on the transpose, whose order in memory suits it far better.
"""

import argparse
from functools import partial
from statistics import median

import kmedoids
import numpy as np

from benchmarks.harness import peak_mb, print_race, print_table, race
from benchmarks.nasa import LARGEST, distinct_objects, every_session, first_window
from visitprofiles.clustering import Method, fit_medoids, harmonic_dissimilarities

METHOD = Method(clusters=50)


def ours(sessions, seed):
    dissimilarity, distinct = distinct_objects(sessions)
    fit = fit_medoids(dissimilarity, distinct.counts, METHOD, rng=np.random.default_rng(seed))
    return np.unique(distinct.of_session, return_index=True)[1][fit.medoids]


def faster_pam(sessions, seed, order="C"):
    matrix = every_session(sessions).between(np.arange(len(sessions)))
    laid_out = matrix.T if order == "F" else matrix
    return kmedoids.fasterpam(laid_out, METHOD.clusters, random_state=seed).medoids


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--scale", type=float, default=1)
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    sessions = first_window(int(LARGEST * options.scale)).sessions
    contenders = {
        "LFCMdd with swaps": ours,
        "FasterPAM": faster_pam,
        "FasterPAM, transposed": partial(faster_pam, order="F"),
    }
    found, peaks = {name: [] for name in contenders}, {}

    def entry(name):
        def run():
            found[name].append(contenders[name](sessions, seed=len(found[name])))
            peaks.setdefault(name, peak_mb())

        return run

    timings = race({name: entry(name) for name in contenders}, options.rounds)
    for timing in timings:
        timing.peak_mb = peaks[timing.name]
    print_race(f"Cold fit, {len(sessions):,} sessions", timings)

    dissimilarity, rows = every_session(sessions), []
    for name, runs in found.items():
        distances = [dissimilarity.between(medoids) for medoids in runs]
        fuzzy = [harmonic_dissimilarities(each, METHOD.fuzzifier).mean() for each in distances]
        crisp = median(each.min(axis=1).mean() for each in distances)
        rows.append([name, *(f"{j:.5f}" for j in (median(fuzzy), min(fuzzy), max(fuzzy), crisp))])
    print_table("J for each session", ["", "median", "best", "worst", "crisp, median"], rows)
    if float(rows[0][1]) > min(float(row[1]) for row in rows[1:]):
        raise SystemExit("FasterPAM's medoids have the lower J.")


if __name__ == "__main__":
    main()
