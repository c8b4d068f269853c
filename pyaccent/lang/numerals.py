"""Verbalisation of numeric expressions in English: money, times, dates, ranges and measures.

Each rule is a pattern and a function that returns the words for a match, or None to decline it.
num2words spells out the integers.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Iterable
from typing import NamedTuple

from pyaccent.extras import import_extra

MAX_CARDINAL_DIGITS = 15  # a longer integer is read digit by digit
YEAR_RANGE = range(1100, 2100)


class Noun(NamedTuple):
    singular: str
    plural: str

    def inflect(self, amount: str) -> str:
        return self.singular if amount == "1" else self.plural


class Currency(NamedTuple):
    unit: Noun
    subunit: Noun | None = None  # a hundredth of `unit`


def _make_noun(singular: str, plural: str = "") -> Noun:
    return Noun(singular, plural or f"{singular}S")


_CENT = _make_noun("CENT")
_PENNY = _make_noun("PENNY", "PENCE")
_CURRENCIES = {
    symbol: Currency(unit, subunit)
    for symbols, unit, subunit in [
        ("$", _make_noun("DOLLAR"), _CENT),
        ("US$ USD", _make_noun("U.S. DOLLAR"), _CENT),
        ("A$ AU$ AUD", _make_noun("AUSTRALIAN DOLLAR"), _CENT),
        ("C$ CA$ CAD", _make_noun("CANADIAN DOLLAR"), _CENT),
        ("NZ$ NZD", _make_noun("NEW ZEALAND DOLLAR"), _CENT),
        ("HK$ HKD", _make_noun("HONG KONG DOLLAR"), _CENT),
        ("S$ SGD", _make_noun("SINGAPORE DOLLAR"), _CENT),
        ("£ GBP", _make_noun("POUND"), _PENNY),
        ("€ EUR", _make_noun("EURO"), _CENT),
        ("¥ JPY", _make_noun("YEN", "YEN"), None),
        ("CN¥ CNY RMB", _make_noun("YUAN", "YUAN"), None),
        ("₹ ₨ RS RS. INR", _make_noun("RUPEE"), _make_noun("PAISA", "PAISE")),
        ("₩ KRW", _make_noun("WON", "WON"), None),
        ("₽", _make_noun("RUBLE"), _make_noun("KOPECK")),
        ("R$ BRL", _make_noun("REAL", "REAIS"), _make_noun("CENTAVO")),
        ("₱ MX$ MXN", _make_noun("PESO"), _make_noun("CENTAVO")),
        ("CHF", _make_noun("SWISS FRANC"), _make_noun("CENTIME")),
        ("ZAR", _make_noun("RAND", "RAND"), _CENT),
        ("₦ NGN", _make_noun("NAIRA", "NAIRA"), None),
        ("₺", _make_noun("LIRA", "LIRA"), None),
        ("₪", _make_noun("SHEKEL"), None),
        ("₴", _make_noun("HRYVNIA"), None),
        ("₫", _make_noun("DONG", "DONG"), None),
        ("฿", _make_noun("BAHT", "BAHT"), None),
        ("₿", _make_noun("BITCOIN"), None),
        ("¢", _CENT, None),
    ]
    for symbol in symbols.split()
}
_UNITS = {
    symbol: noun
    for symbols, noun in [
        ("%", _make_noun("PERCENT", "PERCENT")),
        ("‰", _make_noun("PER MILLE", "PER MILLE")),
        ("°", _make_noun("DEGREE")),
        ("°C", _make_noun("DEGREE CELSIUS", "DEGREES CELSIUS")),
        ("°F", _make_noun("DEGREE FAHRENHEIT", "DEGREES FAHRENHEIT")),
        ("KM/H KPH", _make_noun("KILOMETER PER HOUR", "KILOMETERS PER HOUR")),
        ("MPH", _make_noun("MILE PER HOUR", "MILES PER HOUR")),
        ("KM", _make_noun("KILOMETER")),
        ("CM", _make_noun("CENTIMETER")),
        ("MM", _make_noun("MILLIMETER")),
        ("FT", _make_noun("FOOT", "FEET")),
        ("KG", _make_noun("KILOGRAM")),
        ("MG", _make_noun("MILLIGRAM")),
        ("LB LBS", _make_noun("POUND")),
        ("OZ", _make_noun("OUNCE")),
        ("ML", _make_noun("MILLILITER")),
        ("MB", _make_noun("MEGABYTE")),
        ("GB", _make_noun("GIGABYTE")),
        ("HZ", _make_noun("HERTZ", "HERTZ")),
        ("KHZ", _make_noun("KILOHERTZ", "KILOHERTZ")),
        ("MHZ", _make_noun("MEGAHERTZ", "MEGAHERTZ")),
        ("GHZ", _make_noun("GIGAHERTZ", "GIGAHERTZ")),
        ("BN", _make_noun("BILLION", "BILLION")),
    ]
    for symbol in symbols.split()
}
_SCALES = {
    spelling: spellings.split()[0]
    for spellings in [
        "HUNDRED",
        "THOUSAND K",
        "LAKH LAKHS",
        "MILLION M MM MN MLN",
        "CRORE CRORES",
        "BILLION B BN BLN",
        "TRILLION T TN TRN",
    ]
    for spelling in spellings.split()
}
_PREFIXES = {
    "-": "MINUS",
    "\N{MINUS SIGN}": "MINUS",
    "\N{EN DASH}": "MINUS",
    "+": "PLUS",
    "#": "NUMBER",
    "~": "ABOUT",
    "<": "LESS THAN",
    ">": "GREATER THAN",
}
_MONTHS = (
    "JANUARY FEBRUARY MARCH APRIL MAY JUNE JULY AUGUST SEPTEMBER OCTOBER NOVEMBER DECEMBER".split()
)
# Other denominators, as in 9/11, mark a date or a name more often than a fraction.
_DENOMINATORS = {*range(2, 11), 16, 32, 64, 100}
_IRREGULAR_DENOMINATORS = {2: _make_noun("HALF", "HALVES"), 4: _make_noun("QUARTER")}


def _join_alternatives(literals: Iterable[str]) -> str:
    """Return a pattern for any of `literals`, longest first, that does not end inside a word."""
    patterns = (
        re.escape(literal) + ("(?![A-Z])" if literal[-1].isalpha() else "")
        for literal in sorted(literals, key=len, reverse=True)
    )
    return f"(?:{'|'.join(patterns)})"


_INTEGER = (
    r"(?:[0-9]{1,3}(?:,[0-9]{3})+(?![0-9])"
    r"|[0-9]{1,2}(?:,[0-9]{2}){1,6},[0-9]{3}(?![0-9])"  # grouped in lakhs and crores
    r"|[0-9]++)"
)
_DECIMAL = rf"(?:{_INTEGER}(?:\.[0-9]++)?+|(?<![\w.])\.[0-9]++)"
_AMOUNT = rf"(?:[0-9]++,[0-9]{{2}}(?![0-9]|,[0-9])|{_DECIMAL})"  # of money, as in 2,50
_DASH = r"(?:[-\N{EN DASH}]| [-\N{EN DASH}] )"
_CURRENCY = _join_alternatives(_CURRENCIES)
_UNIT = rf"(?: ?° ?[CF](?![A-Z])| ?{_join_alternatives(_UNITS)})"
_SCALE = (
    rf"(?:[ -]?{_join_alternatives(name for name in _SCALES if len(name) > 1)}"
    rf"| ?[KMB](?![A-Z.])|[KMBT](?![A-Z]))"
)
_UNIT_NAME = _join_alternatives({name for unit, _ in _CURRENCIES.values() for name in unit})
_MERIDIEM = r"(?: ?[AP](?:\. ?M\.?|M)(?![A-Z]))"
_HOUR = r"(?:[01]?[0-9]|2[0-4])"
_DAY = r"(?:0?[1-9]|[12][0-9]|3[01])"
_NUMBER_END = r"(?![0-9]|[.,:/][0-9])"
_FRACTION_SLASH = "\N{FRACTION SLASH}"

Verbaliser = Callable[[re.Match[str]], str | None]
_RULES: list[tuple[str, Verbaliser]] = []


def _register_rule(pattern: str) -> Callable[[Verbaliser], Verbaliser]:
    """Append the decorated function to `_RULES`. Earlier rules take precedence."""

    def register(verbaliser: Verbaliser) -> Verbaliser:
        _RULES.append((pattern, verbaliser))
        return verbaliser

    return register


@functools.cache
def _compile_rules() -> list[tuple[re.Pattern[str], Verbaliser]]:
    """Compile on first use: it takes about 0.05 s, and only text with digits needs the rules."""
    return [(re.compile(pattern), verbaliser) for pattern, verbaliser in _RULES]


def verbalise_expression(text: str, position: int) -> tuple[str, int] | None:
    """Return the words and end index of the expression at `position` of upper-case `text`."""
    for pattern, verbaliser in _compile_rules():
        if (match := pattern.match(text, position)) and (words := verbaliser(match)):
            return words, match.end()
    return None


@functools.lru_cache(1 << 16)
def _spell_integer(value: int, kind: str = "cardinal") -> str:
    words = re.findall(r"\w+", import_extra("num2words").num2words(value, to=kind).upper())
    return " ".join(word for word in words if word != "AND")


def _spell_digits(digits: str) -> str:
    return " ".join(_spell_integer(int(digit)) for digit in digits if digit.isdigit())


def _spell_decimal(number: str) -> str:
    integer, _, decimals = number.replace(",", "").partition(".")
    is_cardinal = 0 < len(integer) <= MAX_CARDINAL_DIGITS and not integer.startswith("0")
    words = _spell_integer(int(integer)) if is_cardinal else _spell_digits(integer)
    return f"{words} POINT {_spell_digits(decimals)}" if decimals else words


def _is_year(number: str) -> bool:
    return len(number) == 4 and number.isdigit() and int(number) in YEAR_RANGE


def _spell_year_or_decimal(number: str) -> str:
    return _spell_integer(int(number), "year") if _is_year(number) else _spell_decimal(number)


def _spell_money(symbol: str, amount: str, scale: str | None) -> str:
    unit, subunit = _CURRENCIES[symbol]
    amount = _replace_decimal_comma(amount)
    if scale:
        return f"{_spell_scaled(amount, scale)} {unit.plural}"
    integer, _, decimals = amount.partition(".")
    if decimals == "00":
        amount = integer or "0"
    elif subunit and len(decimals) == 2:
        hundredths = decimals.lstrip("0")
        words = f"{_spell_decimal(hundredths)} {subunit.inflect(hundredths)}"
        if not integer.strip("0"):
            return words
        return f"{_spell_decimal(integer)} {unit.inflect(integer)} {words}"
    return f"{_spell_decimal(amount)} {unit.inflect(amount)}"


def _replace_decimal_comma(amount: str) -> str:
    return re.sub(r",(?=[0-9]{2}$)", ".", amount)


def _spell_scaled(amount: str, scale: str | None) -> str:
    words = _spell_decimal(_replace_decimal_comma(amount))
    return f"{words} {_SCALES[scale.strip(' -')]}" if scale else words


@_register_rule(
    rf"(?<![\w%°+#~<>)\N{{EN DASH}}-])[-\N{{MINUS SIGN}}\N{{EN DASH}}+#~<>](?={_CURRENCY}?\.?[0-9])"
)
def _verbalise_prefix(match: re.Match[str]) -> str:
    return _PREFIXES[match[0]]


@_register_rule(
    rf"(?P<symbol>{_CURRENCY}) ?(?P<low>{_AMOUNT})(?P<low_scale>{_SCALE})?"
    rf"(?:{_DASH}(?P=symbol)?| TO (?P=symbol)?(?={_AMOUNT}{_SCALE}))"
    rf"(?P<high>{_AMOUNT})(?P<high_scale>{_SCALE})?(?!{_UNIT})"
)
def _verbalise_money_range(match: re.Match[str]) -> str:
    low = _spell_scaled(match["low"], match["low_scale"])
    high = _spell_scaled(match["high"], match["high_scale"])
    return f"{low} TO {high} {_CURRENCIES[match['symbol']].unit.plural}"


@_register_rule(
    rf"(?P<symbol>{_CURRENCY}) ?(?P<minus>-)?(?P<amount>{_AMOUNT})(?P<scale>{_SCALE})?"
    rf"(?P<name> {_UNIT_NAME})?"
)
def _verbalise_money(match: re.Match[str]) -> str:
    words = _spell_money(match["symbol"], match["amount"], match["scale"])
    unit_words = " ".join(_CURRENCIES[match["symbol"]].unit).split()
    if match["name"] and match["name"].split()[-1] not in unit_words:  # not as in $5 dollars
        words += match["name"]
    return f"MINUS {words}" if match["minus"] else words


@_register_rule(
    rf"(?P<amount>{_AMOUNT})(?P<scale>{_SCALE})? ?(?P<symbol>{_CURRENCY})(?![A-Z]| ?\.?[0-9])"
)
def _verbalise_suffixed_money(match: re.Match[str]) -> str:
    return _spell_money(match["symbol"], match["amount"], match["scale"])


@_register_rule(r"(?P<year>[12][0-9]{3})-(?P<month>0[1-9]|1[0-2])-(?P<day>[0-3][0-9])(?![0-9])")
def _verbalise_iso_date(match: re.Match[str]) -> str:
    day = _spell_integer(int(match["day"]), "ordinal")
    return f"{_MONTHS[int(match['month']) - 1]} {day} {_spell_year_or_decimal(match['year'])}"


# MARCH and MAY are verbs too, so their day has to be followed by punctuation or a year.
@_register_rule(
    rf"(?P<month>(?!MARCH|MAY){_join_alternatives(_MONTHS)}"
    rf"|(?:MARCH|MAY)(?= {_DAY}(?:[,.]|$| [12][0-9]{{3}})))"
    rf" (?P<day>{_DAY}){_NUMBER_END}(?![A-Z%]|{_DASH}[0-9])(?: (?P<year>[12][0-9]{{3}})\b)?"
)
def _verbalise_month_and_day(match: re.Match[str]) -> str:
    words = f"{match['month']} {_spell_integer(int(match['day']), 'ordinal')}"
    return f"{words} {_spell_year_or_decimal(match['year'])}" if match["year"] else words


@_register_rule(r"(?:[0-9]{1,2}-)?(?:[0-9]{3}-)?[0-9]{3}-[0-9]{4}(?![0-9]|-[0-9])")
def _verbalise_telephone_number(match: re.Match[str]) -> str | None:
    is_round_range = re.fullmatch(r"[0-9]{2}0-[1-9][0-9]{2}0", match[0])
    return None if is_round_range else _spell_digits(match[0])


@_register_rule(
    rf"(?:(?P<integer>[0-9]{{1,3}})[ -])?(?<![0-9]/)"
    rf"(?P<numerator>[1-9][0-9]?)(?P<slash>[/{_FRACTION_SLASH}])(?P<denominator>[1-9][0-9]{{0,2}})"
    rf"{_NUMBER_END}(?P<ordinal>(?:RD|TH)S?\b)?(?P<unit>{_UNIT})?"
)
def _verbalise_fraction(match: re.Match[str]) -> str | None:
    numerator, denominator = int(match["numerator"]), int(match["denominator"])
    is_explicit = match["slash"] == _FRACTION_SLASH or match["ordinal"]
    if not is_explicit and (numerator >= denominator or denominator not in _DENOMINATORS):
        return None
    ordinal = _spell_integer(denominator, "ordinal").removeprefix("ONE ")
    name = _IRREGULAR_DENOMINATORS.get(denominator, _make_noun(ordinal)).inflect(match["numerator"])
    words = f"{_spell_integer(numerator)} {name}"
    if match["integer"]:
        article = "AN" if name.startswith(("EIGHT", "ELEVEN")) else "A"
        fraction = f"{article} {name}" if numerator == 1 else words
        words = f"{_spell_decimal(match['integer'])} AND {fraction}"
    return f"{words} {_get_unit(match['unit']).plural}" if match["unit"] else words


def _get_unit(symbol: str) -> Noun:
    return _UNITS[symbol.replace(" ", "")]


_ENDPOINT = (
    rf"(?:{_HOUR}(?::[0-5][0-9]{_MERIDIEM}?|{_MERIDIEM})"
    rf"|{_DECIMAL}(?:{_UNIT}|(?:'?S|ST|ND|RD|TH)(?![A-Z])| ?{_CURRENCY}(?! ?[0-9]))?)"
)


@_register_rule(
    rf"(?<![0-9]-)(?P<low>{_ENDPOINT})(?P<dash>{_DASH})(?P<high>{_ENDPOINT})(?![0-9]|[-/:][0-9])"
)
def _verbalise_range(match: re.Match[str]) -> str | None:
    low, high = match["low"], match["high"]
    if "-" in match["dash"] and low.isdigit() and high.isdigit():
        # A descending pair is a score or an identifier, unless it abbreviates a year.
        full_high = low[:2] + high if _is_year(low) and len(high) == 2 else high
        if float(full_high) <= float(low) or "0" in (low[:-1][:1], high[:1]):
            return None
    low_expression, high_expression = (verbalise_expression(end, 0) for end in (low, high))
    if not low_expression or not high_expression:
        return None
    low_words, high_words = low_expression[0], high_expression[0]
    if _is_year(low) and not re.fullmatch(r"(?:[0-9]{2}|[12][0-9]{3})S?", high):
        low_words = _spell_decimal(low)
    if _is_year(high) and not _is_year(low[:4]):
        high_words = _spell_decimal(high)
    return f"{low_words} TO {high_words}"


@_register_rule(
    rf"(?P<hour>{_HOUR})"
    rf"(?:(?::|\.(?=[0-9]{{2}}{_MERIDIEM}))(?P<minute>[0-5][0-9])(?::(?P<second>[0-5][0-9]))?"
    rf"{_NUMBER_END}|(?={_MERIDIEM}))(?P<meridiem>{_MERIDIEM})?(?: O'CLOCK)?"
)
def _verbalise_time(match: re.Match[str]) -> str:
    hour, minute = int(match["hour"]), int(match["minute"] or 0)
    words = [_spell_integer(hour)]
    if minute:
        words.append(_spell_integer(minute) if minute >= 10 else f"OH {_spell_integer(minute)}")
    elif not match["meridiem"]:
        words.append("O'CLOCK" if 1 <= hour <= 12 else "HUNDRED")
    if second := int(match["second"] or 0):
        words += ["AND", _spell_integer(second), _make_noun("SECOND").inflect(str(second))]
    if match["meridiem"]:
        words.append(f"{match['meridiem'].strip()[0]}.M.")
    return " ".join(words)


@_register_rule(r"(?P<feet>[1-9])'(?P<inches>1[01]|[0-9])(?:\"|'')")
def _verbalise_height(match: re.Match[str]) -> str:
    return f"{_spell_decimal(match['feet'])} FOOT {_spell_decimal(match['inches'])}"


@_register_rule(rf"(?P<left>[0-9]{{1,3}}):(?P<right>[0-9]){_NUMBER_END}")
def _verbalise_ratio(match: re.Match[str]) -> str:
    return f"{_spell_decimal(match['left'])} TO {_spell_decimal(match['right'])}"


@_register_rule(r"[0-9]++(?:\.[0-9]++){2,}")
def _verbalise_version(match: re.Match[str]) -> str:
    return " POINT ".join(map(_spell_decimal, match[0].split(".")))


@_register_rule(rf"(?P<integer>{_INTEGER})(?:ST|ND|RD|TH)(?P<plural>S)?(?![A-Z])")
def _verbalise_ordinal(match: re.Match[str]) -> str | None:
    digits = match["integer"].replace(",", "")
    if len(digits) > MAX_CARDINAL_DIGITS:
        return None
    return _spell_integer(int(digits), "ordinal") + (match["plural"] or "")


@_register_rule(rf"(?P<integer>{_INTEGER})(?P<apostrophe>')?S(?![A-Z])")
def _verbalise_plural(match: re.Match[str]) -> str:
    """Verbalise a decade such as 1990S or 90'S, another plural, or a possessive."""
    words = _spell_year_or_decimal(match["integer"])
    if match["apostrophe"] and not match["integer"].endswith("0"):
        return f"{words}'S"
    if words.endswith("Y"):
        return f"{words[:-1]}IES"
    return f"{words}ES" if words.endswith("X") else f"{words}S"


@_register_rule(rf"(?P<number>{_DECIMAL})(?P<unit>{_UNIT})")
def _verbalise_measure(match: re.Match[str]) -> str:
    return f"{_spell_decimal(match['number'])} {_get_unit(match['unit']).inflect(match['number'])}"


@_register_rule(_DECIMAL)
def _verbalise_number(match: re.Match[str]) -> str:
    return _spell_year_or_decimal(match[0])


@functools.cache
def compile_expression_pattern() -> re.Pattern[str]:
    """Return a pattern that finds the expressions of all rules, in text of either case."""
    return re.compile(
        r"(?<![A-Z])(?:"
        + "|".join(re.sub(r"\(\?P<\w+>", "(?:", pattern) for pattern, _ in _RULES).replace(
            "(?P=symbol)", _CURRENCY
        )
        + ")",
        re.IGNORECASE,
    )
