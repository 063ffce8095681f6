"""Offline evaluation: the served blend beside the standard methods, on a log's latest sessions."""

from visitprofiles.recommend.evaluation.report import Evaluation, MethodScore
from visitprofiles.recommend.evaluation.running import evaluate

__all__ = ["Evaluation", "MethodScore", "evaluate"]
