"""Runs in OpenEnv's environment: plays the episode that stdin describes, and prints what its client saw."""

import asyncio
import dataclasses
import json
import sys

from openenv import GenericEnvClient
from openenv.core import CallToolAction

job = json.load(sys.stdin)


def client():
    return GenericEnvClient(base_url=job["url"], headers=job["headers"], message_timeout_s=300)


async def play():
    async with client() as env:
        results = [await env.reset(task_id=job["task_id"])]
        results += [await env.step({"text": reply}) for reply in job["replies"]]
        return {"results": list(map(dataclasses.asdict, results)), "state": await env.state()}


async def play_group():
    return await asyncio.gather(play(), play())


with client().sync() as blocking:
    blocking.reset(task_id=job["task_id"])
    gave_up = blocking.step(CallToolAction(tool_name="submit", arguments=job["no_answer"]))

json.dump({"group": asyncio.run(play_group()), "gave_up": dataclasses.asdict(gave_up)}, sys.stdout)
