"""The checks of test_interface.py let additions through, and catch each kind of break."""

import pydantic
import pytest

from tests.promises import commands, signatures

OLD = "(name, /, a, b=1, *, c=(), **more)"


@pytest.mark.parametrize(
    "new",
    [
        OLD,
        "(renamed, /, a, b=1, d=2, *, e=None, c=(), **rest)",
        "(name, a=0, b=1, c=None, **more)",
        "(name, /, a, b=1, **more)",
    ],
)
def test_a_signature_may_grow(new):
    assert signatures.breaks(OLD, new) == []


@pytest.mark.parametrize(
    ("new", "why"),
    [
        (None, "it is gone"),
        ("value", "it is no longer a function"),
        (f"async {OLD}", "it changed between sync and async"),
        ("(name, /, a, *, c=(), **more)", "b is gone, renamed or moved"),
        ("(name, /, a, bee=1, *, c=(), **more)", "b is gone, renamed or moved"),
        ("(name, /, a, d=0, b=1, *, c=(), **more)", "b is gone, renamed or moved"),
        ("(name, /, a, *, b=1, c=(), **more)", "b is gone, renamed or moved"),
        ("(name, a, /, b=1, *, c=(), **more)", "a is gone, renamed or moved"),
        ("(name, /, a, b=1, *, c=())", "more is gone, renamed or moved"),
        ("(name, /, a, b=2, *, c=(), **more)", "b has lost or changed its default"),
        ("(name, /, a, b=1, *, c, **more)", "c has lost or changed its default"),
        ("(name, /, a, b=1, *, c=(), d, **more)", "d is newly required"),
    ],
)
def test_a_broken_signature_is_caught(new, why):
    assert why in signatures.breaks(OLD, new)


def test_fields_methods_and_attributes_are_held_too():
    class Old(pydantic.BaseModel):
        size: int = 1
        colour: str = "red"

        def paint(self, twice=False): ...

    class New(pydantic.BaseModel):
        size: int = 1
        weight: float

        def paint(self): ...

    Old.__module__ = New.__module__ = "sandgym.made_up"
    old, new = signatures.describe_object("Box", Old), signatures.describe_object("Box", New)
    assert {name: signatures.breaks(text, new.get(name)) for name, text in old.items()} == {
        "Box": ["colour is gone, renamed or moved", "weight is newly required"],
        "Box.colour": ["it is gone"],
        "Box.paint": ["twice is gone, renamed or moved"],
        "Box.size": [],
    }


def test_a_broken_command_is_caught():
    old = commands.usage("export")
    assert commands.usage_breaks(old, old | {"--new": ["switch"], "--out": ["value"]}) == []
    new = old | {"--json": ["value"], "--format": ["value", "choice atif", "choice chat", "required"]}
    new |= {"argument 2": ["required"]}
    del new["--all"]
    assert sorted(commands.usage_breaks(old, new)) == [
        "--all is gone",
        "--format has lost 'choice csv'",
        "--json has lost 'switch'",
        "argument 2 is newly required",
    ]
