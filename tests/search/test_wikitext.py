import pytest

from sandgym.search.corpus.wikitext import plain_text


@pytest.mark.parametrize(
    ("wikitext", "prose"),
    [
        ("'''Mars''' is a [[planet]] of [[Sun|the Sun]].", "Mars is a planet of the Sun."),
        ('A<ref name="x">{{cite|a}}</ref> b<ref name=x/> c<ref>d</ref><!-- e -->.', "A b c."),
        ("[[File:M.jpg|thumb|A [[red]] disc]]Text[[Category:Planets]][[fr:Mars]]", "Text"),
        ("[[Star Trek: Voyager]] and [[:Category:Ships|ships]]", "Star Trek: Voyager and ships"),
        ("{{Infobox|mass=6}}A\n{| class=x\n|-\n| cell || cell\n|}\nB", "A\nB"),
        ("A\n{{table start}}\n|-\n| cell\n|}\nB", "A\nB"),
        ("It is {{convert|21|km|mi}} or {{convert|3|to|4|m|ft}} high.", "It is 21 km or 3 to 4 m high."),
        ("Born {{birth date|df=y|1879|03|04}}{{snd}}{{lang|de|Ulm}}", "Born 4 March 1879 – Ulm"),
        ("{{frac|2}}, {{frac|1|3|4}}, {{formatnum:900}}, {{chem|H|2|O}}", "1/2, 1 3/4, 900, H2O"),
        ("Ada ({{IPA|a}}; 1815) and Bo ({{IPA|b}}).", "Ada (1815) and Bo."),
        ("AT&amp;T, <math>{{a}'' \\over b}</math>, 10<sup>3</sup>", "AT&T, {{a}'' \\over b}, 10^3"),
        ("[http://example.org The site] __NOTOC__", "The site"),
        (
            "A\n== Life ==\nB\n== See also ==\n* C\n=== More ===\nD\n== Legacy ==\nE",
            "A\nLife.\nB\nLegacy.\nE",
        ),
    ],
)
def test_wikitext_becomes_the_prose_that_a_reader_sees(wikitext, prose):
    assert plain_text(wikitext) == prose


@pytest.mark.parametrize("mark", ["{{a|", "[[a|", "<ref>", "<ref ", "<!--", "<div>", "{|\n", "[http://a "])
def test_a_page_of_unclosed_marks_keeps_its_prose_without_stalling_the_parser(mark):
    assert plain_text("A [[Sun|star]] shines.\n" + mark * 100_000).startswith("A star shines.")
