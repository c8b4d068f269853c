"""Reading files of hypotheses, and matching their ids to a corpus."""

from pathlib import Path

import pytest

from pyaccent.corpora.hypotheses import read_hypotheses
from pyaccent.corpora.hypothesis_ids import match_hypotheses
from pyaccent.data.directory import DataDir
from pyaccent.errors import PyaccentError

AUDIO_PATHS = {"a-1": "/corpus/a/my clip.wav", "b-2": "/corpus/b/2.wav", "c-2": "/corpus/c/2.wav"}
CORPUS = DataDir({"utt2spk": {key: key[0] for key in AUDIO_PATHS}, "wav.scp": AUDIO_PATHS})


def read_texts(file_name, contents, data=CORPUS, channel=None):
    Path(file_name).write_bytes(contents.encode())
    texts, _ = match_hypotheses(read_hypotheses(Path(file_name), data, channel).entries, data)
    return texts


@pytest.mark.parametrize(
    ("file_name", "contents"),
    [
        ("text", "\ufeffa-1 good evening\r\n\r\nb-2  hello\r\n"),
        ("hyp.tsv", "a/my clip.wav\tgood evening\nC:\\copy\\b\\2.flac\thello\n"),
        ("hyp.csv", 'path,text,hypothesis\nmy clip.wav,x,"good evening"\nb/2.wav,y,hello\n'),
        ("hyp.txt", "Results\nID;Transcript\na-1;good evening\nb-2;hello\n"),
        ("hyp", "my=20clip A 1.0 0.5 evening\nmy=20clip A 0.2 0.5 good 0.9\nb-2 1 0.0 1.0 hello"),
        ("hyp.jsonl", '{"id": "a-1", "text": "good evening"}\n{"id": "b-2", "text": "hello"}\n'),
        (
            "manifest.json",
            '{"audio_filepath": "my clip.wav", "text": "x", "pred_text": "good evening"}\n'
            '{"audio_filepath": "b/2.wav", "text": "y", "pred_text": "hello"}\n'
            '{"audio_filepath": "c/2.wav", "text": "z", "pred_text": null}\n',
        ),
    ],
)
def test_every_format_gives_the_same_hypotheses(file_name, contents):
    assert read_texts(file_name, contents) == {"a-1": "good evening", "b-2": "hello"}


def test_an_ambiguous_file_name_matches_no_utterance():
    assert read_texts("hyp", "2.wav hello\n") == {}
    assert read_texts("hyp", "x/my=20clip.wav no\na/my=20clip.wav yes\n") == {"a-1": "yes"}


@pytest.mark.parametrize(
    ("file_name", "contents", "message"),
    [
        ("hyp", "\n", "hyp is empty"),
        ("hyp", "a-1 good\na-1 evening\n", "hyp:2: 'a-1' has another hypothesis at hyp:1"),
        ("hyp", "b-2 good\nb/2.wav evening\n", "hyp:2: 'b-2' has another hypothesis"),
        ("hyp", "a-1\treference\thypothesis\n", "hyp:1: .* 3 tab-separated columns"),
        ("hyp.csv", "a-1,good evening\n", "no header"),
        ("hyp.csv", "path,sentence,whisper\na-1,good,bad\n", "no header"),
        ("hyp.csv", "id,text,transcript\na-1,good,bad\n", "both 'text' and 'transcript'"),
        ("hyp.jsonl", '{"id": "a-1", "text": "a"}\n{"id": "b-2", "te', "hyp.jsonl:2: invalid"),
        ("hyp.jsonl", '{"id": "a-1", "words": "a"}', "hyp.jsonl:1: expected an id and a text"),
        ("hyp.jsonl", '{"id": "a-1", "text": ["a"]}', "must be strings"),
        ("hyp.ctm", "a-1 1 0 1 good\na-1 2 0 1 evening\n", "several channels"),
    ],
)
def test_a_malformed_or_ambiguous_file_is_rejected(file_name, contents, message):
    with pytest.raises(PyaccentError, match=message):
        read_texts(file_name, contents)


def test_a_channel_of_a_ctm_can_be_selected():
    contents = "a-1 A 0 1 good\na-1 B 0 1 evening\n"
    assert read_texts("hyp.ctm", contents, channel=1) == {"a-1": "evening"}


def test_a_ctm_of_a_segmented_corpus_may_name_recordings_or_utterances():
    segments = {"a-1": "call 0 2", "b-1": "call 2 4", "b-2": "call 4 6", "c-1": "other 0 2"}
    data = DataDir({"utt2spk": {key: key[0] for key in segments}, "segments": segments})
    contents = "call 1 0.5 1 good\ncall 1 1.8 1 evening\n"
    assert read_texts("hyp.ctm", contents, data) == {"a-1": "good", "b-1": "evening", "b-2": ""}
    assert read_texts("hyp.ctm", "b-2 1 0.5 1 good\nunknown 1 0 1 a\n", data) == {"b-2": "good"}
