"""What the invented encyclopedia can say: its kinds of page, their facts, and the words for both."""

from typing import NamedTuple


class Link(NamedTuple):
    """A fact whose value is another page. In all wordings, `{}` is the value in `says`, else the subject."""

    kind: str
    says: tuple[str, ...]
    asks: tuple[str, ...]
    called: tuple[str, ...]
    """How a longer question refers to the value without naming it."""


class Figure(NamedTuple):
    """A fact whose value is a number, from a range too wide to guess in."""

    values: range
    says: tuple[str, ...]
    asks: tuple[str, ...]
    units: tuple[str, ...] = ()


class Kind(NamedTuple):
    """A kind of page. In `title`, `{0}` and `{1}` are invented words, and `{0}` alone is a right answer."""

    title: str
    mention: str
    intros: tuple[str, ...]
    facts: tuple[Link | Figure, ...]


_PERSON = Kind(
    "{1} {0}",
    "{}",
    ("was a mapmaker", "was a botanist", "was an astronomer", "was a composer", "was a physician"),
    (
        Figure(
            range(1700, 1950),
            ("They were born in {}.", "The parish register dates their birth to {}."),
            ("In what year was {} born?", "What is the birth year of {}?"),
        ),
        Link(
            "town",
            ("Their birthplace is {}.", "They were a native of {}."),
            ("In which town was {} born?", "What is the birthplace of {}?"),
            ("the birthplace of {}", "the native town of {}"),
        ),
        Link(
            "academy",
            ("They studied at {}.", "They were educated at {}."),
            ("At which academy did {} study?", "Which academy educated {}?"),
            ("the academy attended by {}", "the academy that educated {}"),
        ),
        Link(
            "company",
            ("Their only employer was {}.", "They spent their working life at {}."),
            ("Which company employed {}?", "For which company did {} work?"),
            ("the employer of {}", "the company that employed {}"),
        ),
    ),
)
_TOWN = Kind(
    "{0}",
    "{}",
    ("is a market town", "is a walled town", "is a mining town", "is a spa town", "is a weaving town"),
    (
        Figure(
            range(800, 1400),
            ("It was founded in {}.", "Settlers founded it in {}."),
            ("In what year was {} founded?", "What is the founding year of {}?"),
        ),
        Figure(
            range(2000, 90000),
            ("It has {} inhabitants.", "The last census gave a population of {}."),
            ("What is the population of {}?", "How many people live in {}?"),
            ("people", "inhabitants"),
        ),
        Link(
            "river",
            ("It stands on {}.", "Its centre is cut in two by {}."),
            ("On which river does {} stand?", "Which river runs through {}?"),
            ("the river that runs through {}", "the river at {}"),
        ),
        Link(
            "person",
            ("The statue in its square honours {}.", "Its only statue shows {}."),
            ("Who is honoured by the statue in {}?", "Whose statue stands in {}?"),
            ("the person whose statue stands in {}", "the subject of the statue in {}"),
        ),
    ),
)
_RIVER = Kind(
    "{0} River",
    "the {}",
    ("is a slow lowland river", "is a mountain river", "is a tidal river", "is a glacial river"),
    (
        Figure(
            range(100, 800),
            ("It is {} kilometres long.", "It runs for {} kilometres."),
            ("How many kilometres long is {}?", "What is the length, in kilometres, of {}?"),
            ("kilometres", "kilometers", "km"),
        ),
        Figure(
            range(2000, 4500),
            ("Its source lies {} metres above the sea.", "It rises at a height of {} metres."),
            ("How many metres above the sea is the source of {}?", "At what height in metres does {} rise?"),
            ("metres", "meters", "m"),
        ),
        Link(
            "person",
            ("It was first charted by {}.", "The first chart of it was drawn by {}."),
            ("Who first charted {}?", "Who drew the first chart of {}?"),
            ("the person who first charted {}", "the maker of the first chart of {}"),
        ),
    ),
)
_ACADEMY = Kind(
    "{0} Academy",
    "{}",
    ("is a school of law", "is a school of the sciences", "is a school of the arts", "is a naval school"),
    (
        Figure(
            range(1400, 1700),
            ("It opened in {}.", "Its first students arrived in {}."),
            ("In what year did {} open?", "What is the opening year of {}?"),
        ),
        Figure(
            range(5000, 99000),
            ("Its library holds {} volumes.", "There are {} volumes in its library."),
            ("How many volumes are in the library of {}?", "How many volumes does the library of {} hold?"),
            ("volumes",),
        ),
        Link(
            "town",
            ("Its seat is in {}.", "It is located in {}."),
            ("In which town is {}?", "Which town is the seat of {}?"),
            ("the seat of {}", "the town that hosts {}"),
        ),
        Link(
            "person",
            ("Its longest-serving rector was {}.", "No rector served longer than {}."),
            ("Who was the longest-serving rector of {}?", "Who served longest as rector of {}?"),
            ("the longest-serving rector of {}",),
        ),
    ),
)
_COMPANY = Kind(
    "{0} Company",
    "the {}",
    ("is a family firm", "is a trading house", "is a workers' cooperative", "is a state enterprise"),
    (
        Figure(
            range(1400, 1700),
            ("It received its charter in {}.", "Its charter dates from {}."),
            ("In what year was {} chartered?", "From what year is the charter of {}?"),
        ),
        Figure(
            range(100, 1400),
            ("It has {} workers.", "Its payroll lists {} workers."),
            ("How many workers does {} have?", "How many workers are on the payroll of {}?"),
            ("workers",),
        ),
        Link(
            "town",
            ("Its head office is in {}.", "It is based in {}."),
            ("In which town is {} based?", "Which town has the head office of {}?"),
            ("the town with the head office of {}", "the home town of {}"),
        ),
        Link(
            "ship",
            ("Its flagship is {}.", "Its fleet is led by {}."),
            ("What is the flagship of {}?", "Which ship leads the fleet of {}?"),
            ("the flagship of {}",),
        ),
    ),
)
_SHIP = Kind(
    "{0}",
    "the ship {}",
    ("is a schooner", "is a paddle steamer", "is a three-masted barque", "is an icebreaker"),
    (
        Figure(
            range(200, 5000),
            ("It displaces {} tonnes.", "Its displacement is {} tonnes."),
            ("How many tonnes does {} displace?", "What is the displacement, in tonnes, of {}?"),
            ("tonnes", "tons", "t"),
        ),
        Link(
            "person",
            ("Its first captain was {}.", "It first sailed under the command of {}."),
            ("Who was the first captain of {}?", "Who first commanded {}?"),
            ("the first captain of {}", "the person who first commanded {}"),
        ),
        Link(
            "town",
            ("Its home port is {}.", "Its port of registry is {}."),
            ("What is the home port of {}?", "In which port is {} registered?"),
            ("the home port of {}", "the port of registry of {}"),
        ),
    ),
)
_BOOK = Kind(
    "{0} Chronicle",
    "the {}",
    ("is a novel", "is a book of travels", "is a long poem", "is a memoir", "is a book of fables"),
    (
        Figure(
            range(100, 1200),
            ("It has {} pages.", "It fills {} pages."),
            ("How many pages does {} have?", "What is the page count of {}?"),
            ("pages",),
        ),
        Link(
            "person",
            ("It was written by {}.", "Its author is {}."),
            ("Who wrote {}?", "Who is the author of {}?"),
            ("the author of {}", "the person who wrote {}"),
        ),
        Link(
            "company",
            ("It was published by {}.", "Its publisher is {}."),
            ("Which company published {}?", "What is the publisher of {}?"),
            ("the publisher of {}", "the company that published {}"),
        ),
    ),
)

KINDS = {
    "person": _PERSON,
    "town": _TOWN,
    "river": _RIVER,
    "academy": _ACADEMY,
    "company": _COMPANY,
    "ship": _SHIP,
    "book": _BOOK,
}

#: An invented word takes one piece from each group.
WORD_PIECES = (
    "B Br D Dr G Gl H J K Kr L M Pr Qu R S St T Th Tr V W Y Z",
    "a e i o u",
    "b d l lb ld lm lv m mb nd nv r rd rk rm rn rv sk st th v z",
    "a e i o u",
    "b d k l lk m n nd r rr sk th v z",
    "an ar ek el en eth ia ik il in ion is oa ok on or ua um un yn",
)
