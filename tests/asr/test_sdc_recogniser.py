"""A recogniser on shifted delta cepstra, from training to transcription, on synthetic speech."""

from pathlib import Path

import kaldialign

from pyaccent.io.text import read_text_table
from pyaccent.lang.text import normalise_text


def test_an_exported_recogniser_remembers_its_feature_type(cli, asr_dir):
    lang = asr_dir / "lang"
    cli("make-asr-feats", "--feature-type=sdc", "--pitch=false", asr_dir / "train", "train")
    cli("make-asr-feats", "--like=train", asr_dir / "dev", "dev")
    sizes = "--iters=3", "--states=200", "--gaussians=400"
    cli("train-triphones", *sizes, "train", lang, asr_dir / "tri", "sdc")
    assert Path("sdc/splice_opts").read_text() == "--left-context=1 --right-context=19\n"
    cli("make-graph", lang, "sdc", "graph")
    cli("decode-data", "graph", "dev", "sdc", "decode")
    cli("score-lattices", "dev", lang, "decode", "score")
    cli("export-asr-model", "sdc", lang, "graph", "score", "builtin", "model")

    key, path = min(read_text_table(Path("dev/wav.scp")).items())
    reference = normalise_text(read_text_table(Path("dev/text"))[key])
    hypothesis = cli("transcribe", "model", path).out.split("\t")[1].split()
    assert kaldialign.edit_distance(reference, hypothesis)["total"] <= 2
    stderr = cli("decode-data", "graph", asr_dir / "dev", "sdc", "other", status=1).err
    assert "not pyaccent's SDC features" in stderr
