"""Escaping of names as Kaldi ids."""

from hypothesis import given
from hypothesis import strategies as st

from pyaccent.data.ids import escape_id, make_speaker_ids, unescape_id


@given(st.text())
def test_escaping_is_reversible_and_gives_one_token(name):
    assert unescape_id(escape_id(name)) == name
    assert len(f"x{escape_id(name)}x".split()) == 1


@given(st.sets(st.text("a1 -_!=", min_size=1, max_size=3), min_size=2))
def test_utterance_ids_sort_in_the_order_of_their_speaker_ids(names):
    speaker_ids = list(make_speaker_ids(names).values())
    utt2spk = {f"{speaker}-{suffix}": speaker for speaker in speaker_ids for suffix in "!z"}
    assert [utt2spk[utterance] for utterance in sorted(utt2spk)] == sorted(2 * speaker_ids)
    assert {unescape_id(speaker) for speaker in speaker_ids} == names
