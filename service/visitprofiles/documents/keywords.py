"""From texts to frequencies of keywords."""

import re
import unicodedata
from collections import Counter
from collections.abc import Iterable
from typing import Any, Self

import numpy as np
import snowballstemmer
from scipy.sparse import csr_array
from sklearn.base import BaseEstimator, TransformerMixin
from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS, CountVectorizer
from sklearn.preprocessing import normalize
from sklearn.utils.validation import check_is_fitted

from visitprofiles.arrays import Floats

_WORD = re.compile(r"\b[^\W\d_]{2,40}\b")
_CONTRACTION = re.compile(r"\b\w{1,6}n['\u2019]t\b|['\u2019](?:ll|ve|re)\b")


class KeywordVectorizer(TransformerMixin, BaseEstimator):  # type: ignore[misc]
    """Drops English stop words, stems the rest, and keeps the `n_keywords` best by equation 11.

    A fit sets `stems_`, their `scores_`, and `keywords_`: the commonest word for each stem.
    """

    def __init__(self, n_keywords: int = 500) -> None:
        self.n_keywords = n_keywords

    def fit(self, texts: Iterable[str], y: Any = None) -> Self:
        self.fit_count(texts)
        return self

    def transform(self, texts: Iterable[str]) -> Any:
        """Return a sparse `[text, keyword]`: each keyword's share of those in the text."""
        check_is_fitted(self)
        counter = CountVectorizer(analyzer=_Stemmer().stems, vocabulary=self.stems_)
        return shares_of(counter.transform(texts))

    def fit_transform(self, texts: Iterable[str], y: Any = None) -> Any:
        return shares_of(self.fit_count(texts))

    def fit_count(self, texts: Iterable[str]) -> Any:
        """Choose the keywords, and return a sparse `[text, keyword]` of counts."""
        stemmer = _Stemmer()
        counter = CountVectorizer(analyzer=stemmer.stems)
        counts = csr_array(counter.fit_transform(texts))
        frequencies, holders = counts.sum(axis=0), (counts > 0).sum(axis=0)
        scores: Floats = frequencies / frequencies.max() * np.log(counts.shape[0] / holders)
        best = np.argsort(-scores, kind="stable")[: min(self.n_keywords, np.count_nonzero(scores))]
        if not len(best):
            raise ValueError("No word tells the texts apart: they all have the same ones.")
        self.stems_, self.scores_ = counter.get_feature_names_out()[best], scores[best]
        words = stemmer.commonest_words()
        self.keywords_ = np.array([words[stem] for stem in self.stems_], object)
        return counts[:, best]

    def get_feature_names_out(self, input_features: Any = None) -> Any:
        return self.keywords_


def shares_of(counts: Any) -> Any:
    return csr_array(normalize(counts.astype(np.float64), "l1"))


class _Stemmer:
    """Stems each different word once, and remembers how often it saw each."""

    def __init__(self) -> None:
        self._stemmer = snowballstemmer.stemmer("english")
        self._stems: dict[str, str] = {}
        self._seen: Counter[str] = Counter()

    def stems(self, text: str) -> list[str]:
        plain = _CONTRACTION.sub(" ", unicodedata.normalize("NFKC", text).casefold())
        words = [word for word in _WORD.findall(plain) if word not in ENGLISH_STOP_WORDS]
        self._seen.update(words)
        for word in set(words).difference(self._stems):
            self._stems[word] = self._stemmer.stemWord(word)
        return [self._stems[word] for word in words]

    def commonest_words(self) -> dict[str, str]:
        return {self._stems[word]: word for word, _ in reversed(self._seen.most_common())}
