"""Phone substitutions that are significantly more frequent in one accent than in the others."""

from __future__ import annotations

import math
from collections import Counter
from typing import NamedTuple

# Keyed by (accent, reference phone, word, recognised phone). A deletion has the empty string.
PhoneConfusionCounts = Counter[tuple[str, str, str, str]]

_MIN_COUNT = 5
_MIN_RATE_DIFFERENCE = 0.05
_MIN_Z_SCORE = 3.0
_MAX_EXAMPLE_WORDS = 3
_ALL_ACCENTS = ""
# The phone set of CMUdict.
_ARPABET_TO_IPA = dict(
    pair.split(":")
    for pair in """AA:ɑ AE:æ AH:ʌ AO:ɔ AW:aʊ AY:aɪ B:b CH:tʃ D:d DH:ð EH:ɛ ER:ɝ EY:eɪ F:f G:ɡ HH:h
    IH:ɪ IY:i JH:dʒ K:k L:l M:m N:n NG:ŋ OW:oʊ OY:ɔɪ P:p R:ɹ S:s SH:ʃ T:t TH:θ UH:ʊ UW:u V:v W:w Y:j
    Z:z ZH:ʒ""".split()  # noqa: RUF001
)


class SubstitutionRule(NamedTuple):
    phone: str
    replacement: str  # empty for a deletion
    occurrences: int
    rate: float  # as a fraction of the occurrences of `phone` in this accent
    background_rate: float  # the same, in the other accents

    @property
    def odds(self) -> float:
        """The odds of `replacement` against `phone`, less the background confusion; at most 1."""
        return min(1.0, (self.rate - self.background_rate) / max(1 - self.rate, 1e-3))


def find_substitution_rules(
    counts: PhoneConfusionCounts, max_rules: int
) -> dict[str, list[SubstitutionRule]]:
    """Return up to `max_rules` rules for each accent, by decreasing z-score.

    A two-proportion z-test compares each accent with all the others. If there is only one accent,
    the rules are its most frequent substitutions.
    """
    pair_counts = Counter[tuple[str, str, str]]()
    phone_counts = Counter[tuple[str, str]]()
    for (accent, phone, _, replacement), count in counts.items():
        for group in (accent, _ALL_ACCENTS):
            pair_counts[group, phone, replacement] += count
            phone_counts[group, phone] += count

    scored_rules: dict[str, list[tuple[float, SubstitutionRule]]] = {}
    for (accent, phone, replacement), count in sorted(pair_counts.items()):
        if accent == _ALL_ACCENTS or phone == replacement or count < _MIN_COUNT:
            continue
        pooled_count = pair_counts[_ALL_ACCENTS, phone, replacement]
        pooled_total = phone_counts[_ALL_ACCENTS, phone]
        accent_total = phone_counts[accent, phone]
        other_total = pooled_total - accent_total
        rate = count / accent_total
        background_rate = (pooled_count - count) / max(other_total, 1)
        pooled_rate = (pooled_count + 1) / (pooled_total + 2)
        inverse_sizes = 1 / accent_total + 1 / (other_total or accent_total)
        standard_error = math.sqrt(pooled_rate * (1 - pooled_rate) * inverse_sizes)
        difference = rate - background_rate
        if difference >= _MIN_RATE_DIFFERENCE and difference >= _MIN_Z_SCORE * standard_error:
            rule = SubstitutionRule(phone, replacement, count, rate, background_rate)
            scored_rules.setdefault(accent, []).append((difference / standard_error, rule))
    return {
        accent: [rule for _, rule in sorted(candidates, reverse=True)[:max_rules]]
        for accent, candidates in scored_rules.items()
    }


def format_substitution_table(
    rules_by_accent: dict[str, list[SubstitutionRule]], counts: PhoneConfusionCounts
) -> tuple[list[str], list[list[object]]]:
    """Return the header and rows of substitutions.tsv, with example words from `counts`."""
    word_counts: dict[tuple[str, str, str], Counter[str]] = {}
    for (accent, phone, word, replacement), count in counts.items():
        word_counts.setdefault((accent, phone, replacement), Counter())[word] += count
    rows: list[list[object]] = []
    for accent, rules in rules_by_accent.items():
        for rule in rules:
            ipa = ""
            if rule.phone in _ARPABET_TO_IPA:
                replacement_ipa = _ARPABET_TO_IPA.get(rule.replacement, "∅")
                ipa = f"/{_ARPABET_TO_IPA[rule.phone]}/ → [{replacement_ipa}]"
            words = word_counts[accent, rule.phone, rule.replacement]
            rows.append(
                [
                    accent,
                    rule.phone,
                    rule.replacement or "dropped",
                    ipa,
                    f"{100 * rule.rate:.1f}",
                    f"{100 * rule.background_rate:.1f}",
                    rule.occurrences,
                    " ".join(word for word, _ in words.most_common(_MAX_EXAMPLE_WORDS)),
                ]
            )
    return "accent phone heard_as ipa per_cent in_other_accents times examples".split(), rows
