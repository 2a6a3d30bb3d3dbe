"""A small environment of a user's own, made with the public interface alone."""

import pytest

import sandgym

#: Every behaviour of the loop holds under both action spaces.
BOTH = ["mcp", pytest.param("terminal", marks=pytest.mark.sandbox)]

LEAFLET = "Pears ripen after picking. They bruise easily. Keep them cool, and eat them within the week."


class Order(sandgym.Task):
    wanted: list[str]


@sandgym.tool(stateful=True)
def add(cart: list, item: str, count: int = 1) -> str:
    """Put an item in the cart."""
    if item == "unicorn":
        raise sandgym.ToolError("We have no unicorns.")
    if item == "fire":
        raise RuntimeError("the warehouse is on fire")
    cart.extend([item] * count)
    return f"{len(cart)} in the cart"


@sandgym.tool
async def leaflet(padding: int = 0) -> sandgym.Retrieved:
    """Read about pears."""
    text = f"{'<' * padding}[Pear] {LEAFLET}{'>' * padding}"
    return sandgym.Retrieved(text, [sandgym.Passage(title="Pear", text=LEAFLET)])


def empty_cart(task):
    return []


def is_filled(episode):
    return episode.state == episode.task.wanted


ORDERS = [
    Order(id="pear", prompt="Buy a pear.", wanted=["pear"]),
    Order(id="plums", prompt="Buy two plums.", wanted=["plum", "plum"]),
]


def make(grader=is_filled, **settings):
    return sandgym.Env(ORDERS, [add, leaflet], grader, state=empty_cart, **settings)


def call(name, /, **arguments):
    return {"name": name, "arguments": arguments}


def use(env, name, /, **arguments):
    """The action that calls a host tool in the env's own action space."""
    if env.unwrapped.settings.actions == "mcp":
        return call(name, **arguments)
    return call("bash", command=" ".join([name, *(f"--{key} '{value}'" for key, value in arguments.items())]))


SUBMIT = call("submit")
