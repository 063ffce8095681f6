"""Loops go on after a failed step."""

import asyncio

from visitprofiles.roles import Service
from visitprofiles.roles.loops import repeat
from visitprofiles.settings import Settings
from visitprofiles.store import StoreUnavailable


async def test_a_step_whose_task_group_fails_leaves_the_loop_uncancelled():
    stop, steps = asyncio.Event(), []

    async def fail():
        raise StoreUnavailable

    async def step():
        steps.append(None)
        if len(steps) == 2:
            stop.set()
        async with asyncio.TaskGroup() as group:
            group.create_task(fail())

    await repeat("ingest", step, Service(Settings()).health, stop, 0)
    assert len(steps) == 2 and asyncio.current_task().cancelling() == 0
