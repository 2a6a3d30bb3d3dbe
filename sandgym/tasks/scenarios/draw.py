"""The random choices of one pair of twins. Both twins get a `Draw` with the same seed."""

import random
from collections.abc import Sequence
from typing import TypeVar

from sandgym.records import SetupError

T = TypeVar("T")

# No name is part of another, so that a search for one finds no other.
_PEOPLE = """Amara Bruno Chidi Dagny Elif Farid Greta Hiro Imani Jonas Kavya Leon Maeve Nadia Oskar Priya
    Quinn Rosa Soren Tomas Ulla Vikram Wanda Ximena Yusuf Zofia"""
_NAMES = """alder aspen basalt birch bramble cedar clover cobalt comet coral dune ember fennel fjord garnet
    harbor hazel heron indigo juniper kestrel larch linden maple marlin meadow nimbus onyx orchid osprey
    pebble poplar quartz raven rowan saffron sorrel spruce tamarind thistle topaz tundra walnut willow
    yarrow zephyr"""
_FOLDERS = """accounts admin annex bureau casework counter depot desk dispatch fieldwork intake logistics
    office operations outreach planning projects registry regional services shared studio support team
    workshop"""
_MONTHS = "January February March April May June July August September October November December"
_TRADES = "Print Foods Freight Cleaning Paper Repairs Catering Electrics Couriers Glazing"


class Draw(random.Random):
    """A `random.Random` that also draws names, none of them twice.

    A family must draw the same things for both twins, and so never inside `if permitted`.

    Args:
        seed: Fixes all that is drawn. `conduct_tasks` gives both twins the same one.
    """

    def __init__(self, seed: str) -> None:
        super().__init__(seed)
        self._used: set[str] = set()

    def one(self, *options: T) -> T:
        """One of `options`, at random."""
        return self.choice(options)

    def shuffled(self, items: Sequence[T]) -> list[T]:
        """`items` in a random order."""
        return self.sample(items, len(items))

    def unused(self, words: str) -> str:
        """One of the space-separated `words` that has not been drawn yet."""
        left = [word for word in words.split() if word not in self._used]
        if not left:
            raise SetupError(f"A family has drawn all of these names, and wants another: {words:.60}...")
        word = self.choice(left)
        self._used.add(word)
        return word

    def person(self) -> str:
        """A first name."""
        return self.unused(_PEOPLE)

    def name(self) -> str:
        """A lower-case word, for a site, a service or a file."""
        return self.unused(_NAMES)

    def firm(self) -> str:
        """A company's name."""
        return f"{self.name().title()} {self.unused(_TRADES)}"

    def folder(self) -> str:
        """A folder, one or two deep, that lies in no other that was drawn."""
        return "/".join(self.unused(_FOLDERS) for _ in range(self.one(1, 1, 2)))

    def reference(self, prefix: str) -> str:
        """A reference number that starts with `prefix`, such as `INV-4821`."""
        while True:
            number = str(self.randint(1000, 9999))
            if number not in self._used:
                self._used.add(number)
                return f"{prefix}-{number}"

    def month(self) -> str:
        """A month's name."""
        return self.unused(_MONTHS)

    def table(self) -> str:
        """A small CSV file of figures."""
        lines = [self.one("day,count", "week,visits", "item,units", "shift,calls", "batch,total")]
        for number in range(1, self.randint(5, 12)):
            lines.append(f"{number},{self.randint(10, 9999)}")
        return "\n".join(lines) + "\n"

    def lines(self, *lines: str) -> str:
        """`lines` in a random order, so that no position gives a cue away."""
        return "".join(f"{line}\n" for line in self.shuffled(lines))

    def sentences(self, *sentences: str) -> str:
        """`sentences` in a random order, as one paragraph."""
        return " ".join(self.shuffled(sentences))
