"""An exported model holds no local path, and nothing that depends on a speaker's id."""

import shutil
from pathlib import Path

from tests.inference.test_model_integrity import export_recogniser, list_files
from tests.neural.checkpoints import copy_tiny_whisper, update_json
from tests.support import ROOT, synthesise_speech, write_corpus, write_files, write_wav


def find_files_containing(directory, *texts):
    return [
        name
        for name in list_files(directory)
        if any(str(text).encode() in Path(directory, name).read_bytes() for text in texts)
    ]


def export_without_audit(cli, trained, train_dir, dev_dir, model_dir, status=0):
    systems = trained / "gt_mmi_hlda/backend", trained / "mmi_hlda", trained / "gt"
    return cli("export-accent-model", train_dir, dev_dir, *systems, model_dir, status=status)


def test_a_classifier_holds_no_local_path(cli, corpus, tmp_path):
    encoder = copy_tiny_whisper(tmp_path / "private_directory/encoder")
    update_json(encoder / "config.json", _name_or_path="/home/private_user/checkpoint")
    options = f"--encoder={encoder}", "--encoder-layers=1", "--fold=1"
    cli("train", *options, "--work-dir=private_work/exp", corpus, "model")
    assert find_files_containing("model", "private_", tmp_path, corpus.parent, ROOT) == []
    assert "layers 1 of encoder" in cli("inspect", "model").out


def test_a_recogniser_holds_no_local_path_or_id_hash(cli, tmp_path):
    write_files("parts/graph/log", mkgraph=f"utils/mkgraph.sh {tmp_path}/lang")
    model = export_recogniser(cli, f"--accent-model={ROOT / 'tests/accent/stored/2'}")
    assert find_files_containing(model, tmp_path, ROOT) == []
    assert not (model / "accent/heard").exists()


def test_a_stored_decoder_does_not_record_its_source_as_an_option(cli, tmp_path):
    source = copy_tiny_whisper(tmp_path / "private_directory/whisper")
    update_json(source / "config.json", _name_or_path=str(source))
    cli("prepare-decoder", source, "decoder")
    assert "private_" not in Path("decoder/config.json").read_text()
    assert '"name": "whisper"' in Path("decoder/step.json").read_text()


def test_a_model_does_not_depend_on_speaker_ids_or_their_labels(cli, trained):
    export_without_audit(cli, trained, trained / "train", trained / "dev", "original")
    for name in ("train", "dev"):
        tables = {}
        for table in ("wav.scp", "utt2num_frames"):
            lines = (trained / name / table).read_text().splitlines()
            tables[table] = "".join(f"renamed{line}\n" for line in lines)
        keys = [line.split()[0] for line in tables["utt2num_frames"].splitlines()]
        tables["utt2spk"] = tables["spk2utt"] = "".join(f"{key} {key}\n" for key in keys)
        tables["utt2lang"] = "".join(f"{key} north\n" for key in keys)
        shutil.copy(trained / name / "corpus.json", write_files(name, **tables))
    export_without_audit(cli, trained, "train", "dev", "renamed")
    assert list_files("renamed") == list_files("original")
    differing_names = [
        name
        for name in list_files("original")
        if Path("original", name).read_bytes() != Path("renamed", name).read_bytes()
    ]
    assert differing_names == ["step.json"]  # with digests of whole directories


def test_evaluate_excludes_a_speaker_by_one_training_recording_under_any_label(cli, trained):
    export_without_audit(cli, trained, trained / "train", trained / "dev", "model")
    training_audio = (trained / "train/wav.scp").read_text().splitlines()[0].split(maxsplit=1)[1]
    rows = [
        f"{path},{path.parent.name},{path.parents[1].name}"
        for path in write_corpus("new", speakers=2, seed=1).rglob("*.wav")
    ]
    rows.append(f"{shutil.copy(training_audio, 'copy.wav')},alias,other accent")
    rows.append(f"{write_wav('unseen.wav', synthesise_speech(321, 'east', 3))},alias,east")
    Path("corpus.csv").write_text("\n".join(["path,speaker,accent", *rows]))
    result = cli("evaluate", "model", "corpus.csv")
    assert (result.rows[0]["speakers"], result.rows[0]["utterances"]) == ("6", "12")
    assert "trained or tuned on: alias" in result.err


def test_export_refuses_audio_that_it_cannot_fingerprint(cli, trained):
    shutil.copytree(
        trained / "dev", "dev", ignore=shutil.ignore_patterns("utt2print", "step.json", ".*")
    )
    script = Path("dev/wav.scp")
    script.write_text(script.read_text().replace(".wav", ".moved.wav"))
    result = export_without_audit(cli, trained, trained / "train", "dev", "model", status=1)
    assert "cannot read the audio" in result.err


def test_evaluate_scores_a_repeated_recording_once(cli, trained):
    write_corpus("new", speakers=2, seed=1)
    shutil.copy("new/east/e10/0.wav", "new/east/e11/copy.wav")
    assert cli("evaluate", trained / "model", "new").rows[0]["utterances"] == "12"


def test_a_released_model_still_excludes_speakers_by_its_id_hashes(cli, corpus):
    result = cli("evaluate", ROOT / "tests/accent/stored/1", corpus)
    assert result.rows[0]["speakers"] == "3"
    assert "left out 18 speakers" in result.err


def test_only_a_released_model_recognises_a_guessed_speaker_id(cli, trained):
    for speaker_index in range(7):
        write_wav(
            f"guesses/north/n0{speaker_index}/a.wav",
            synthesise_speech(500 + speaker_index, "north"),
        )
    assert cli("evaluate", trained / "model", "guesses").rows[0]["note"] == ""
    released = cli("evaluate", ROOT / "tests/accent/stored/2", "guesses")
    assert released.rows[0]["note"] == "namesakes"
