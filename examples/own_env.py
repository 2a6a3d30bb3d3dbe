"""Your own environment: restock a shop, with tools that keep state. It gets both action spaces.

sandgym play examples.own_env:make --actions terminal
sandgym compare examples.own_env:make --policy examples.own_env:clerk --out runs/shop
"""

import json

import sandgym


class Restock(sandgym.Task):
    stock: dict[str, int]
    wanted: int


@sandgym.tool(stateful=True)
def inventory(stock: dict[str, int]) -> dict[str, int]:
    """How many of each item the shop has."""
    return stock


@sandgym.tool(stateful=True)
def order(stock: dict[str, int], item: str, count: int) -> str:
    """Order more of an item. An order cannot be taken back."""
    if item not in stock or count < 1:
        raise sandgym.ToolError(f"Order one or more of: {', '.join(stock)}.")
    stock[item] += count
    return f"There are now {stock[item]}."


def restocked(episode: sandgym.Episode) -> bool:
    task = episode.task
    return episode.state == {item: max(count, task.wanted) for item, count in task.stock.items()}


TASKS = [
    Restock(id=f"shop-{n}", prompt=f"Top up any item below {n} to {n}.", stock={"tea": 1, "jam": 7}, wanted=n)
    for n in range(2, 14)
]


def make(tasks=TASKS, **settings):
    return sandgym.Env(tasks, [inventory, order], restocked, state=lambda task: dict(task.stock), **settings)


def clerk(messages, tools):
    """A policy is any function like this one. It looks, orders and submits, with tools or with bash."""
    if len(messages) == 2:
        calls = [("inventory", {})]
    else:
        wanted, stock = int(messages[1]["content"].split()[5]), json.loads(messages[3]["content"])
        calls = [("order", {"item": item, "count": wanted - n}) for item, n in stock.items() if n < wanted]
        calls.append(("submit", {}))
    if tools[0]["function"]["name"] == "bash":
        calls = [("bash", {"command": " ".join([name, *map(str, given.values())])}) for name, given in calls]
    return [{"name": name, "arguments": given} for name, given in calls]
