"""make-ctm on recording ids that look like comments, and on words that cannot be aligned."""

import shutil
from pathlib import Path

from pyaccent.io.text import read_text_table, write_text_table
from tests.support import write_files


def make_ctm(cli, asr_dir, data_dir, hypotheses):
    Path("score").mkdir()
    write_text_table(Path("score/hyp"), hypotheses)
    system = asr_dir / "tri"
    return cli("make-ctm", data_dir, system / "graph", system, system / "decode", "score", "out")


def test_utterances_whose_words_cannot_be_aligned_are_listed(cli, asr_dir):
    first, second, *_ = read_text_table(asr_dir / "test/utt2spk")
    result = make_ctm(
        cli, asr_dir, asr_dir / "test", {first: "TEACHERS " * 200, second: "THE NURSE"}
    )
    assert "1 utterances could not be aligned" in result.err
    assert list(read_text_table(Path("out/untimed"))) == [first]


def test_a_recording_id_does_not_turn_its_lines_into_comments(cli, asr_dir):
    shutil.copytree(asr_dir / "test", "data")
    recordings = read_text_table(Path("data/wav.scp"))
    write_text_table(Path("data/wav.scp"), {f";;{key}": path for key, path in recordings.items()})
    write_files("data", segments="".join(f"{key} ;;{key} 0 1\n" for key in recordings))
    make_ctm(cli, asr_dir, "data", {min(recordings): "THE NURSE"})
    lines = Path("out/ctm").read_text().splitlines()
    assert [line.split()[4] for line in lines if not line.startswith(";")] == ["THE", "NURSE"]
