import pytest

from sandgym.rewards.answers import exact_match, f1


@pytest.mark.parametrize(
    "spellings",
    [
        ["1989", "1989.0", "1,989.00", "1989.0."],
        ["0", "0.0"],
        ["-3", "−3.0"],
        ["B♭ major", "B-flat major", "b flat Major", "Bb major"],
        ["A♭ minor", "A flat minor", "Ab minor"],
        ["F♯", "F#", "F sharp", "**F#**"],
        ["O+", "O positive", "o-positive."],
        ["AB-", "AB−", "AB–", "AB negative"],
        ["<5", "< 5", "less than 5"],
        ["≥ 18", ">=18", "at least 18"],
        ["50%", "50 %", "50 percent", "50 per cent", "50", "$50\\%$", "５０％"],
        ["$5.00", "$5", "5"],
        ["+5", "5"],
        ["UTC+5", "UTC +5", "UTC + 5"],
        ["10²", "10^2"],
        ["1½", "1 1/2"],
        ["4×4", "4 x 4"],
        ["Hepatitis A", "hepatitis a.", "the hepatitis (A)"],
        ["Once Upon A Time", "once upon a time"],
        ["a flat tax", "flat tax"],
        ["a major city", "major city"],
        ["a positive effect", "positive effect"],
        ["Paris", "<Paris>", "> Paris", "-> Paris", "- Paris", "+ Paris"],
    ],
    ids=lambda spellings: spellings[0],
)
def test_spellings_of_one_sign_match(spellings):
    for answer in spellings:
        for reference in spellings:
            assert exact_match(answer, [reference]), (answer, reference)


@pytest.mark.parametrize(
    "answers",
    [
        ["B major", "B♭ major", "B♯ major"],
        ["C", "C♭", "C♯", "C++"],
        ["F#m", "Fm"],
        ["C++11", "C11", "C#11"],
        ["A", "A+", "A-", "A*", "A♭", "AB", "AB+"],
        ["A positive", "A negative", "positive"],
        ["Rh+", "Rh-", "Rh"],
        ["5", "<5", ">5", "≤5", "≥5", "±5", "5+", "-5", "≠5", "√5", "<-5"],
        ["x < y", "x > y", "x + y", "x - y"],
        ["a < b", "b"],
        ["x", "-x"],
        ["$5", "£5", "€5", "₹5", "5%", "5‰", "5°", "5¢"],
        ["-₹5", "₹5"],
        ["$", "£", "%"],
        ["UTC+5", "UTC-5"],
        ["Disney+", "Disney"],
        ["Na+", "Na"],
        ["10²", "102", "10⁻²", "10-2", "10×2"],
        ["1½", "11/2"],
        ["3.10", "3.1"],
        ["1.000", "1", "1.0.0", "1.05"],
        ["Hepatitis A", "Hepatitis", "Hepatitis B"],
        ["vitamin A deficiency", "vitamin deficiency"],
        ["A minor", "minor"],
        ["A and B", "and B"],
    ],
    ids=lambda answers: answers[0],
)
def test_answers_that_differ_in_a_sign_neither_match_nor_earn_full_f1(answers):
    for answer in answers:
        others = [other for other in answers if other != answer]
        assert not exact_match(answer, others), answer
        assert f1(answer, others) < 1, answer


def test_another_currency_earns_no_partial_credit():
    assert f1("£5 million", ["$5 million"]) == 0
