"""The shop with three labels: a bool, a number that only some episodes have, and a string."""

import sandgym
from tests.envs import shop

LABELLED_SHOP = "tests.trainers.labelled:make"


@sandgym.monitor
def bought(episode):
    return bool(episode.state)


@sandgym.monitor
def items(episode):
    return len(episode.state) or None


@sandgym.monitor
def mood(episode):
    return "calm"


MONITORS = [bought, items, mood]


def make(**settings):
    return shop.make(monitors=MONITORS, **settings)
