"""Verbalisation of written English, which training, alignment and scoring share."""

import csv
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pyaccent.lang.dictionary import Dictionary
from pyaccent.lang.text import LexiconMatcher, normalise_text
from tests.support import write_files

EXAMPLES = {
    "money": {
        "£35": "THIRTY FIVE POUNDS",
        "£1.01": "ONE POUND ONE PENNY",
        "£7.20,": "SEVEN POUNDS TWENTY PENCE",
        "$0.75": "SEVENTY FIVE CENTS",
        "$.75": "SEVENTY FIVE CENTS",
        "$1.00": "ONE DOLLAR",
        "$2.5": "TWO POINT FIVE DOLLARS",
        "$1999": "ONE THOUSAND NINE HUNDRED NINETY NINE DOLLARS",
        "€ 3,50": "THREE EUROS FIFTY CENTS",
        "40 € each": "FORTY EUROS EACH",
        "¥300": "THREE HUNDRED YEN",
        "Rs. 2 lakh": "TWO LAKH RUPEES",
        "₹1,50,000": "ONE HUNDRED FIFTY THOUSAND RUPEES",
        "US$4 or 4 CHF": "FOUR U.S. DOLLARS OR FOUR SWISS FRANCS",
        "99¢": "NINETY NINE CENTS",
        "-$8": "MINUS EIGHT DOLLARS",
        "in 2019 $5 was": "IN TWENTY NINETEEN FIVE DOLLARS WAS",
        "$5 bills": "FIVE DOLLARS BILLS",
    },
    "scales": {
        "a $12 billion loss": "A TWELVE BILLION DOLLARS LOSS",
        "($1.5bn).": "ONE POINT FIVE BILLION DOLLARS",
        "£2.25m": "TWO POINT TWO FIVE MILLION POUNDS",
        "$40K": "FORTY THOUSAND DOLLARS",
        "$3\N{NO-BREAK SPACE}Million dollars": "THREE MILLION DOLLARS",
        "$3 millionaires": "THREE DOLLARS MILLIONAIRES",
        "$5-10 million": "FIVE TO TEN MILLION DOLLARS",
        "$5 to $10 million": "FIVE TO TEN MILLION DOLLARS",
        "give $5 to 10 people": "GIVE FIVE DOLLARS TO TEN PEOPLE",
    },
    "decades": {
        "the 1960s": "THE NINETEEN SIXTIES",
        "the '80s and 90's": "THE EIGHTIES AND NINETIES",
        "mid-1800s": "MID EIGHTEEN HUNDREDS",
        "2000s, 2010s": "TWO THOUSANDS TWENTY TENS",
        "1995's best": "NINETEEN NINETY FIVE'S BEST",
    },
    "times and dates": {
        "at 7:00.": "AT SEVEN O'CLOCK",
        "7:00 o\N{RIGHT SINGLE QUOTATION MARK}clock": "SEVEN O'CLOCK",
        "09:05": "NINE OH FIVE",
        "7:00 p.m. or 8am": "SEVEN P.M. OR EIGHT A.M.",
        "10.30 PM": "TEN THIRTY P.M.",
        "18:00": "EIGHTEEN HUNDRED",
        "5 amps": "FIVE AMPS",
        "2021-03-04": "MARCH FOURTH TWENTY TWENTY ONE",
        "December 31, 2020": "DECEMBER THIRTY FIRST TWENTY TWENTY",
        "May 4 1999": "MAY FOURTH NINETEEN NINETY NINE",
        "they march 5 miles": "THEY MARCH FIVE MILES",
    },
    "signs and measures": {
        "-12°C": "MINUS TWELVE DEGREES CELSIUS",
        "\N{MINUS SIGN}1 °F": "MINUS ONE DEGREE FAHRENHEIT",
        "30 ℃ or 90º": "THIRTY DEGREES CELSIUS OR NINETY DEGREES",
        "+.5 %": "PLUS POINT FIVE PERCENT",
        "1200%": "ONE THOUSAND TWO HUNDRED PERCENT",
        "2 + 2 = 4": "TWO PLUS TWO EQUALS FOUR",
        "#1 ±3": "NUMBER ONE PLUS OR MINUS THREE",
        "COVID-19 --5 ===": "COVID NINETEEN FIVE",
        "1 km at 60mph": "ONE KILOMETER AT SIXTY MILES PER HOUR",
        "6'2\"": "SIX FOOT TWO",
        "v1.2.3": "V ONE POINT TWO POINT THREE",
    },
    "ranges": {
        "10-15%": "TEN TO FIFTEEN PERCENT",
        "5% - 7%": "FIVE PERCENT TO SEVEN PERCENT",
        "1914\N{EN DASH}1918": "NINETEEN FOURTEEN TO NINETEEN EIGHTEEN",
        "1939-45": "NINETEEN THIRTY NINE TO FORTY FIVE",
        "500-1500": "FIVE HUNDRED TO ONE THOUSAND FIVE HUNDRED",
        "9:30-11am": "NINE THIRTY TO ELEVEN A.M.",
        "3rd-5th": "THIRD TO FIFTH",
        "won 3-1": "WON THREE ONE",
        "odds of 3:1": "ODDS OF THREE TO ONE",
        "555-0134": "FIVE FIVE FIVE ZERO ONE THREE FOUR",
    },
    "fractions and ordinals": {
        "1/2 or 3/4": "ONE HALF OR THREE QUARTERS",
        "2½ or 2 ⅛": "TWO AND A HALF OR TWO AND AN EIGHTH",
        "1 2/3": "ONE AND TWO THIRDS",
        "1/20th": "ONE TWENTIETH",
        "24/7 since 9/11": "TWENTY FOUR SEVEN SINCE NINE ELEVEN",
        "1/2/2003": "ONE TWO TWO THOUSAND THREE",
        "the 102nd": "THE ONE HUNDRED SECOND",
    },
    "annotations": {
        "so [door slams], then <background noise> go{lip smack}": "SO THEN GO",
        "yes.[ coughs 2 times ]No": "YES NO",
        "(Laughter) he (my son) *sighs*": "HE MY SON",
        "%HESITATION %uh ++BREATH++ well": "UH WELL",
        "a < b and c > d": "A B AND C D",
    },
}
APOSTROPHES = "`\u00b4\u2018\u2019\u201b\u02bb\u02bc\u02b9\u2032\uff07"
FRAGMENTS = [
    *"0 1 5 12 30 1990 2,500 1.5 $ £ € USD Rs. % ° C - + : / . , ' s th am p.m. m bn km".split(),
    *"million to May June [ ] < > ( ) ½ ² & word U. S. o'clock dollars".split(),
    *[" "] * 12,
    "\N{EN DASH}",
    "\N{ACUTE ACCENT}",
]
written_text = st.lists(st.sampled_from(FRAGMENTS), max_size=14).map("".join)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("Hello, world -- it\u2019s a well-known café!", "HELLO WORLD IT'S A WELL KNOWN CAFE"),
        ("the U. S. and the u.k. chose plan A.", "THE U.S. AND THE U.K. CHOSE PLAN A"),
        ("$1,250 or 3.5%", "ONE THOUSAND TWO HUNDRED FIFTY DOLLARS OR THREE POINT FIVE PERCENT"),
        ("on the 21st, in 1996: 007", "ON THE TWENTY FIRST IN NINETEEN NINETY SIX ZERO ZERO SEVEN"),
        ("<noise> 'yes' [laughter] {breath}", "YES"),
    ],
)
def test_text_is_normalised_to_spoken_words(text, words):
    assert normalise_text(text) == words.split()


@given(st.text(st.characters(max_codepoint=0x17F)))
def test_normalisation_of_latin_text_is_idempotent(text):
    assert normalise_text(" ".join(normalise_text(text))) == normalise_text(text)


def test_the_matcher_keeps_lexicon_tokens_and_case():
    matcher = LexiconMatcher(["[noise]", "x-ray", "Polish", "polish", "two"])
    assert matcher("[NOISE] X-Ray, X-RAY polish Polish 2 [cough]") == (
        "[noise] X RAY x-ray polish Polish two".split()
    )


@pytest.mark.parametrize("category", EXAMPLES)
def test_written_forms_are_verbalised(category):
    actual = {written: " ".join(normalise_text(written)) for written in EXAMPLES[category]}
    assert actual == EXAMPLES[category]


def test_every_apostrophe_is_equivalent():
    for apostrophe in APOSTROPHES:
        assert normalise_text(f"{apostrophe}She can{apostrophe}t{apostrophe}") == ["SHE", "CAN'T"]
        assert LexiconMatcher(["'em"])(f"{apostrophe}em") == ["'em"]
        assert LexiconMatcher([f"can{apostrophe}t"])("Can't.") == [f"can{apostrophe}t"]


def test_invisible_formatting_is_ignored():
    assert normalise_text("\x1b[32mgreen\x1b[0m") == ["GREEN"]
    assert normalise_text("co\N{SOFT HYPHEN}operate") == ["COOPERATE"]


def test_annotations_in_the_lexicon_are_kept_beside_punctuation():
    matcher = LexiconMatcher(
        ["[laughter]", "<unk>", "%hesitation", "th[e]-", "{LEFT", "}RIGHT", "yes"]
    )
    line = "Yes [LAUGHTER], <unk>. [long pause] (%HESITATION) th[e]- {LEFT yes }RIGHT"
    assert matcher(line) == "yes [laughter] <unk> %hesitation th[e]- {LEFT yes }RIGHT".split()


def test_the_dictionary_has_the_verbalised_words(cli):
    write_files(".", text="£3 million [door slams] 1970s\n")
    cli("prepare-dict", "text", "dict")
    expected = {"<UNK>", "THREE", "MILLION", "POUNDS", "NINETEEN", "SEVENTIES"}
    assert Dictionary.read(Path("dict")).lexicon.keys() == expected


@settings(max_examples=300)
@given(written_text)
def test_normalisation_is_idempotent_and_yields_only_words(text):
    words = normalise_text(text)
    assert normalise_text(" ".join(words)) == words
    assert all(re.fullmatch(r"[A-Z]+('[A-Z]+)*|([A-Z]\.){2,}", word) for word in words)


@settings(max_examples=300)
@given(written_text)
def test_training_and_scoring_agree_in_any_case_and_spacing(text):
    words = normalise_text(text)
    assert LexiconMatcher([])(text) == words
    assert normalise_text(text.upper()) == words
    assert normalise_text(text.replace(" ", " \t")) == words


@given(st.integers(2, 10**9), st.sampled_from(["thousand", "million", "billion"]))
def test_the_currency_follows_the_scale(amount, scale):
    assert normalise_text(f"€{amount:,} {scale}") == normalise_text(f"{amount:,} {scale} euros")


def test_the_shared_normalisation_table(formats):
    with (formats / "text/normalisation.tsv").open(encoding="utf-8") as stream:
        rows = list(csv.DictReader(stream, delimiter="\t"))
    assert rows
    assert [" ".join(normalise_text(row["written"])) for row in rows] == [
        row["spoken"] for row in rows
    ]
