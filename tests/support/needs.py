"""Skipping tests whose programs are missing."""

import os

import pytest


def need(condition, why):
    """Skip unless `condition` holds. CI must install everything, so there it fails instead."""
    if not condition:
        (pytest.fail if os.environ.get("CI") == "true" else pytest.skip)(why)
