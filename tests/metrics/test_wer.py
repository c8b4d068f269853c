"""compute-wer, against Kaldi's program of that name."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

sentences = st.lists(st.sampled_from(["a", "b", "é", "A"]), max_size=12).map(" ".join)


@given(
    st.lists(st.tuples(sentences, st.none() | sentences), max_size=6),
    st.sampled_from(["all", "present"]),
)
def test_the_output_matches_kaldi(cli, kaldi, pairs, mode):
    pairs = [("a b", "a"), *pairs]
    for column, name in enumerate(("ref", "hyp")):
        lines = [
            f"u{index} {pair[column]}\n"
            for index, pair in enumerate(pairs)
            if pair[column] is not None
        ]
        Path(name).write_text("".join(lines))
    arguments = "compute-wer", "--text", f"--mode={mode}", "ark:ref", "ark:hyp"
    assert cli(*arguments).out == kaldi(*arguments)


@pytest.mark.parametrize("text", ["u1 a b\r\nu2\r\n", "\ufeffu1\ta  b\n\nu2", "u2 \nu1 a b"])
def test_line_endings_bom_and_order_are_tolerated(cli, text):
    Path("ref").write_text("u1 a b\nu2 c\n")
    Path("hyp").write_bytes(text.encode())
    assert cli("compute-wer", "ark:ref", "ark:hyp").out.startswith(
        "%WER 33.33 [ 1 / 3, 0 ins, 1 del"
    )


def test_a_missing_hypothesis_is_reported(cli):
    Path("ref").write_text("u1 a\nu2 b\n")
    Path("hyp").write_text("u1 a\n")
    assert "no hypothesis for u2" in cli("compute-wer", "ark:ref", "ark:hyp", status=1).err
