"""`pyaccent align` and AsrModel.align, on synthetic speech with texts that match it or do not."""

import json
import pickle
import re
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pytest
from praatio import textgrid

import pyaccent
from pyaccent.corpora.demo import synthesise_utterance
from pyaccent.corpora.entries import CorpusEntry
from pyaccent.inference.aligner import Aligner
from pyaccent.io.audio import read_audio
from tests.support import ROOT, write_files, write_wav

MODEL = ROOT / "tests/asr/stored/2"
RATE = 16000
LEADING_SILENCE_SECONDS = 0.2  # of each synthesised clip
SENTENCES = (
    "the nurse bought a glass of water near the sea",
    "my father carried four books on Thursday",
    "a young dancer asked for a pear before lunch",
    "two teachers found some red cheese to see you",
    "the nurse asked for a pair of shoes on Thursday",
    "my father read four books near the sea",
)
OTHER_SENTENCES = (
    "rainbows appear whenever sunlight strikes falling raindrops",
    "nobody knows which village kept those enormous wooden ships",
)


class Speech(NamedTuple):
    clips: list[np.ndarray]  # int16, one for each of SENTENCES
    times: list[list[tuple[float, float]]]  # of each clip's words, when it is aligned alone

    def join_clips(self, *items):
        """Concatenate clips, given by index, and arrays. Return the samples and the word times."""
        parts = []
        times = []
        for item in items:
            offset = sum(map(len, parts)) / RATE
            parts.append(self.clips[item] if isinstance(item, int) else item.astype(np.int16))
            times.append(offset + np.array(self.times[item]) if isinstance(item, int) else None)
        return np.concatenate(parts), times


@pytest.fixture(scope="module")
def model():
    return pyaccent.load_recogniser(MODEL)


@pytest.fixture(scope="module")
def speech(model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("speech")
    clips = []
    times = []
    for seed, text in enumerate(SENTENCES):
        synthesise_utterance(
            directory, (seed, CorpusEntry("", Path("a.wav"), "american", "m7", text))
        )
        clips.append(read_audio(directory / "a.wav").samples[0].astype(np.int16))
        times.append([word[:2] for word in model.align((clips[-1], RATE), text).words])
        assert len(times[-1]) == len(text.split())
        assert times[-1][0][0] == pytest.approx(LEADING_SILENCE_SECONDS, abs=0.1)
    return Speech(clips, times)


def join_sentences(*indices):
    return " ".join(SENTENCES[index] for index in indices)


def assert_times(words, expected_times):
    expected = np.concatenate([times for times in expected_times if times is not None])
    np.testing.assert_allclose([word[:2] for word in words], expected, atol=0.15)


def read_tiers(path):
    grid = textgrid.openTextgrid(str(path), includeEmptyIntervals=False)
    return {tier.name: tier.entries for tier in grid.tiers}


def test_an_exact_text_has_high_confidences_and_no_mismatch(model, speech):
    samples, times = speech.join_clips(*range(6))
    alignment = model.align((samples, RATE), join_sentences(*range(6)))
    assert_times(alignment.words, times)
    assert not alignment.mismatches
    assert alignment.is_match
    assert np.median([word.confidence for word in alignment.words]) > 0.8


@pytest.mark.parametrize("missing_index", [0, 3, 5])
def test_speech_that_the_text_lacks_is_reported(model, speech, missing_index):
    samples, times = speech.join_clips(*range(6))
    missing_times = times.pop(missing_index)
    text = join_sentences(*(index for index in range(6) if index != missing_index))
    alignment = model.align((samples, RATE), text)
    assert_times(alignment.words, times)
    (mismatch,) = alignment.mismatches
    assert (mismatch.kind, mismatch.text) == ("untranscribed", "")
    expected_interval = missing_times[0, 0], missing_times[-1, 1]
    assert (mismatch.start, mismatch.end) == pytest.approx(expected_interval, abs=0.3)


@pytest.mark.parametrize(("position", "copy_count"), [(0, 1), (2, 1), (2, 100), (4, 100)])
def test_extra_text_is_skipped_and_reported(model, speech, position, copy_count):
    samples, times = speech.join_clips(*range(4))
    extra_text = " ".join(OTHER_SENTENCES * copy_count)
    text = " ".join([*SENTENCES[:position], extra_text, *SENTENCES[position:4]])
    alignment = model.align((samples, RATE), text)
    assert_times(alignment.words, times)
    (mismatch,) = alignment.mismatches
    assert (mismatch.kind, mismatch.text) == ("unspoken", extra_text.upper())
    assert mismatch.word_indices.start == len(join_sentences(*range(position)).split())
    assert alignment.is_match


def test_a_wrong_sentence_is_reported_in_every_output(cli, speech):
    samples, times = speech.join_clips(0, 1, 2)
    write_wav("talk.wav", samples, RATE)
    text = f"{SENTENCES[0]} {OTHER_SENTENCES[0]} {SENTENCES[2]}"
    output = cli("align", "--format=textgrid", MODEL, "talk.wav", text)
    Path("talk.TextGrid").write_text(output.out)
    tiers = read_tiers("talk.TextGrid")
    assert list(tiers) == ["words", "phones", "confidence", "mismatches"]
    assert_times(tiers["words"], times[::2])
    assert [entry[:2] for entry in tiers["confidence"]] == [entry[:2] for entry in tiers["words"]]
    ((start, end, label),) = tiers["mismatches"]
    assert label == f"different: {OTHER_SENTENCES[0].upper()}"
    assert (start, end) == pytest.approx((times[1][0, 0], times[1][-1, 1]), abs=0.3)
    assert f"talk.wav: {start:.2f}-{end:.2f} s: different: words 11-17, RAINBOWS" in output.err


def test_a_substituted_word_has_the_lowest_confidence(model, speech):
    samples, _ = speech.join_clips(0, 1, 2)
    alignment = model.align((samples, RATE), join_sentences(0, 1, 2).replace("father", "cheese"))
    confidences = np.zeros(len(alignment.transcript_words))
    for word in alignment.words:
        confidences[word.word_index] = word.confidence
    assert alignment.transcript_words[confidences.argmin()] == "CHEESE"
    assert [mismatch.text for mismatch in alignment.mismatches] == ["CHEESE"]


@pytest.mark.parametrize("text", [" ".join(OTHER_SENTENCES * 2), "water " * 200])
def test_a_wrong_text_fails(cli, model, speech, text):
    samples, _ = speech.join_clips(0, 1, 2)
    write_wav("talk.wav", samples, RATE)
    error = cli("align", MODEL, "talk.wav", text, status=1).err
    assert f"talk.wav: cannot align the {len(text.split())} words" in error
    assert "different: words" in error
    assert not model.align("talk.wav", text).is_match


@pytest.mark.parametrize("sample_count", [0, 100, 10 * RATE])
def test_silence_matches_no_text(cli, sample_count):
    write_wav("silence.wav", np.zeros(sample_count, np.int16), RATE)
    output = cli("align", MODEL, "silence.wav", SENTENCES[0], status=1)
    assert (output.out, "silence.wav" in output.err) == ("", True)


def test_words_are_aligned_across_silence_and_music(model, speech):
    seconds = np.arange(15 * RATE) / RATE
    note_hz = 220 * 2 ** (np.random.default_rng(0).integers(12, size=45) / 12)
    phase = 2 * np.pi * note_hz[(3 * seconds).astype(int)] * seconds
    music = 2000 * sum(np.sin(harmonic * phase) / harmonic for harmonic in range(1, 6))
    samples, times = speech.join_clips(0, 1, np.zeros(45 * RATE), 2, 3, music, 4, 5)
    alignment = model.align((samples, RATE), join_sentences(*range(6)))
    assert_times(alignment.words, times)
    assert alignment.is_match
    for mismatch in alignment.mismatches:
        assert times[4][-1, 0] < mismatch.start < mismatch.end < times[6][0, 1]


def test_a_repeated_text_is_aligned_in_chunks_alike_on_any_number_of_threads(model, speech):
    indices = list(range(6)) * 5
    samples, times = speech.join_clips(*indices)
    del indices[14:17], times[14:17]
    alignment = model.align((samples, RATE), join_sentences(*indices), threads=1)
    assert_times(alignment.words, times)
    assert [mismatch.kind for mismatch in alignment.mismatches] == ["untranscribed"]
    assert repr(model.align((samples, RATE), join_sentences(*indices), threads=3)) == repr(
        alignment
    )


def test_a_long_gap_is_aligned_again_with_its_own_normalisation(model, speech, monkeypatch):
    samples, times = speech.join_clips(*range(6))
    normalise = Aligner._normalise_by_speaker
    frame_counts = []

    def corrupt_first_call(aligner, raw_features, *turns):
        features = normalise(aligner, raw_features, *turns)
        frame_counts.append(len(raw_features))
        if len(frame_counts) > 1:
            return features
        corrupted = raw_features.copy()
        corrupted[round(100 * times[2][0, 0]) - 10 :] = raw_features[0]
        return replace(features, raw=corrupted)

    monkeypatch.setattr(Aligner, "_normalise_by_speaker", corrupt_first_call)
    assert_times(model.align((samples, RATE), join_sentences(*range(6))).words, times)
    assert len(frame_counts) == 2


def test_each_window_is_normalised_at_its_own_level(model, speech, monkeypatch):
    monkeypatch.setattr("pyaccent.inference.aligner._MAX_WINDOW_SECONDS", 20)
    samples, times = speech.join_clips(*list(range(6)) * 2)
    samples[len(samples) // 2 :] //= 40
    alignment = model.align((samples, RATE), join_sentences(*list(range(6)) * 2))
    assert_times(alignment.words, times)


def test_only_the_edges_of_a_very_long_mismatch_are_searched(model, speech, monkeypatch):
    monkeypatch.setattr("pyaccent.asr.partial_alignment._MAX_CHUNK_FRAME_WORD_PAIRS", 40_000)
    samples, times = speech.join_clips(0, 1, *[3] * 20, 4, 5)
    alignment = model.align((samples, RATE), join_sentences(0, 1, 4, 5))
    assert_times(alignment.words, times[:2] + times[-2:])
    ((start, end),) = [(mismatch.start, mismatch.end) for mismatch in alignment.mismatches]
    assert (start, end) == pytest.approx((times[2][0, 0], times[-3][-1, 1]), abs=0.3)


def test_words_and_phones_are_objects_that_are_also_tuples(model, speech):
    alignment = pickle.loads(pickle.dumps(model.align((speech.clips[1], RATE), SENTENCES[1])))
    word, phone = alignment.words[1], alignment.phones[2]
    start, end, text = phone
    assert phone == (phone.start, phone.end, phone.text) == (word.start, end, "F")
    assert (word.text, word.word_index, phone.word_index) == ("FATHER", 1, 1)
    assert 0.5 < word.confidence <= 1
    assert json.loads(json.dumps(phone)) == [start, end, text]


def test_new_words_are_looked_up_and_unknown_words_match_any_sound(model, speech):
    text = "my zzxqy carried fore books on Thursday"
    alignment = model.align((speech.clips[1], RATE), text)
    assert_times(alignment.words, speech.times[1:2])
    assert [phone.text for phone in alignment.phones if phone.word_index in (1, 3)] == [
        *("SPN", "F", "AO", "R")
    ]
    assert (alignment.unknown_words, alignment.words[1].confidence) == (["ZZXQY"], 0.5)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a b.txt", "\ufeffMy father carried,\r\n\r\n4 books on Thursday."),
        ("talk", SENTENCES[1]),
        ("talk.lab", "0 2000000 my father carried\n2000000 5000000 four books on Thursday\n"),
        ("talk.srt", f"1\n00:00:00,000 --> 00:00:02,000\n<i>{SENTENCES[1]}</i>\n"),
        ("talk.TextGrid", None),
    ],
)
def test_each_transcript_format_gives_the_same_ctm(cli, speech, name, content):
    write_wav("a b.wav", speech.clips[1], RATE)
    content = content or cli("align", "--format=textgrid", MODEL, "a b.wav", SENTENCES[1]).out
    Path(name).write_text(content)
    rows = [line.split() for line in cli("align", MODEL, "a b.wav", name).out.splitlines()]
    assert [row[4] for row in rows] == SENTENCES[1].upper().split()
    assert [float(row[2]) for row in rows] == [start for start, _ in speech.times[1]]
    assert all(0 <= float(row[5]) <= 1 for row in rows)


def test_phones_are_printed_for_the_selected_channel(cli, speech):
    write_wav("talk.wav", np.column_stack([0 * speech.clips[1], speech.clips[1]]), RATE)
    ctm = cli("align", "--phones", "--channel=1", MODEL, "talk.wav", SENTENCES[1]).out
    assert re.findall(r"talk 2 \S+ \S+ (\S+) ", ctm)[:3] == ["M", "AY", "F"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("missing.txt", "missing.txt does not exist"),
        ("my talk.TextGrid", "my talk.TextGrid does not exist"),
        ("water", "water.srt does"),
        ("trasncript", "no word of the text has a pronunciation"),
        ("...", "no words"),
    ],
)
def test_a_mistyped_transcript_is_an_error(cli, speech, text, message):
    write_wav("talk.wav", speech.clips[0], RATE)
    Path("water.srt").touch()
    output = cli("align", MODEL, "talk.wav", text, status=1)
    assert (output.out, message in output.err) == ("", True)


def test_python_takes_a_transcript_file_and_rejects_a_missing_one(model, speech):
    Path("talk.txt").write_text(SENTENCES[1])
    for path in ("talk.txt", Path("talk.txt")):
        assert len(model.align((speech.clips[1], RATE), path).words) == 7
    with pytest.raises(pyaccent.PyaccentError, match=r"tlak\.txt does not exist"):
        model.align((speech.clips[1], RATE), "tlak.txt")


@pytest.mark.parametrize("arguments", [["corpus"], ["a.wav", "a.txt", "--output-dir=out"]])
def test_a_corpus_and_output_dir_go_together(cli, arguments):
    assert "CORPUS and --output-dir" in cli("align", MODEL, *arguments, status=2).err


def list_textgrids(directory):
    return sorted(str(path.relative_to(directory)) for path in Path(directory).rglob("*.TextGrid"))


def test_a_directory_is_mirrored_and_resumed_past_its_bad_files(cli, speech):
    for name, index in ("a/x", 0), ("b/x", 1), ("wrong", 2), ("malformed", 3), ("no-text", 4):
        write_wav(f"corpus/{name}.wav", speech.clips[index], RATE)
    for name, content in {
        "a/x.txt": SENTENCES[0],
        "b/x.srt": f"1\n00:00:00,000 --> 00:00:02,000\n{SENTENCES[1]}\n",
        "wrong.txt": OTHER_SENTENCES[0],
        "malformed.srt": SENTENCES[3],
        "empty.wav": "",
        "empty.txt": SENTENCES[0],
    }.items():
        Path("corpus", name).write_text(content)
    command = "align", MODEL, "corpus", "--output-dir=out"
    error = cli(*command, status=1).err
    for message in ("wrong.wav: cannot align", "malformed.srt", "no-text.wav has no", "empty.wav"):
        assert message in error
    assert list_textgrids("out") == ["a/x.TextGrid", "b/x.TextGrid"]
    assert_times(read_tiers("out/b/x.TextGrid")["words"], speech.times[1:2])

    finished_time = Path("out/a/x.TextGrid").stat().st_mtime_ns
    Path("corpus/wrong.txt").write_text(SENTENCES[2])
    Path("corpus/b/x.txt").write_text(f"{SENTENCES[1]} {OTHER_SENTENCES[0]}")
    assert re.search(r"b/x.wav: \S+ s: unspoken", cli(*command, status=1).err)
    assert list_textgrids("out") == ["a/x.TextGrid", "b/x.TextGrid", "wrong.TextGrid"]
    assert Path("out/a/x.TextGrid").stat().st_mtime_ns == finished_time


def test_a_textgrid_that_is_the_transcript_is_never_replaced(cli, speech):
    write_wav("corpus/x.wav", speech.clips[1], RATE)
    content = cli("align", "--format=textgrid", MODEL, "corpus/x.wav", SENTENCES[1]).out
    Path("corpus/x.TextGrid").write_text(content + "\n")
    cli("align", MODEL, "corpus", "--output-dir=corpus", "--force", status=1)
    assert Path("corpus/x.TextGrid").read_text() == content + "\n"


@pytest.mark.parametrize("corpus", ["corpus", "corpus/list.csv"])
def test_a_table_gives_texts_or_leaves_them_to_transcript_files(cli, speech, corpus):
    write_wav("corpus/a/x.wav", speech.clips[0], RATE)
    write_wav("corpus/b/x.wav", speech.clips[1], RATE)
    Path("corpus/b/x.txt").write_text(SENTENCES[1])
    Path("corpus/list.csv").write_text(f"path,text\na/x.wav,{SENTENCES[0]}\nlost.wav,a\nb/x.wav,\n")
    assert (
        "list.csv:3: there is no file"
        in cli("align", MODEL, corpus, "--output-dir=out", status=1).err
    )
    assert list_textgrids("out") == ["a/x.TextGrid", "b/x.TextGrid"]


def test_a_data_directory_gets_a_textgrid_for_each_recording_with_tiers_by_speaker(cli, speech):
    samples, times = speech.join_clips(0, 1, 2)
    write_wav("call.wav", samples, RATE)
    first_end, second_end = np.cumsum([len(clip) / RATE for clip in speech.clips[:2]])
    write_files(
        "data",
        wav_scp="call call.wav\n",
        segments=f"a-1 call 0 {first_end}\na-2 call {second_end} -1\n"
        f"b-1 call {first_end} {second_end}\n",
        utt2spk="a-1 a\na-2 a\nb-1 b\n",
        text=f"a-1 {SENTENCES[0]}\na-2 {SENTENCES[2]}\nb-1 {OTHER_SENTENCES[0]}\n",
    )
    cli("align", MODEL, "data", "--output-dir=out")
    tiers = read_tiers("out/call.TextGrid")
    assert_times(tiers["a - words"], times[::2])
    ((start, _, label),) = tiers["b - mismatches"]
    assert label.startswith("different: RAINBOWS")
    assert start == pytest.approx(times[1][0, 0], abs=0.3)
