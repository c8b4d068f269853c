"""Measure `pyaccent align` on transcripts with known faults.

    benchmarks/run.sh alignment MODEL_DIR DATA_DIR [--speakers N]

Each speaker's utterances in the data directory are joined into one recording. The reference times
come from plain forced alignment of each utterance alone, with CMLLR. A row of the output is one
kind of fault, pooled over the speakers.
"""

from __future__ import annotations

import argparse
import math
import time
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

import pyaccent
from pyaccent.asr.speaker_adaptation import (
    convert_alignment_to_posteriors,
    estimate_speaker_transform,
)
from pyaccent.asr.transcript_lexicon import build_transcript_lexicon
from pyaccent.data.recordings import list_recordings
from pyaccent.data.validation import read_data_dir
from pyaccent.decoder.align import ForcedAligner
from pyaccent.diarisation.music import find_installed_music
from pyaccent.frontend.description import get_frame_shift_seconds
from pyaccent.hmm.alignment import find_word_frame_ranges
from pyaccent.inference.aligner import Aligner
from pyaccent.inference.alignment import Alignment
from pyaccent.io.audio import find_audio, read_audio
from pyaccent.io.audio_signal import Audio
from pyaccent.transform.affine import apply_transform
from pyaccent.transform.cmllr import accumulate_cmllr_stats, compute_cmllr_prior_stats

TOLERANCE_SECONDS = 0.1
INTERLUDE_SECONDS = 20  # of music, and of silence


class ReferenceWord(NamedTuple):
    text: str
    start: float = math.nan  # NaN if the word is not spoken
    end: float = math.nan


@dataclass(frozen=True)
class Case:
    audio: Audio
    sentences: list[list[ReferenceWord]]
    untranscribed: tuple[tuple[float, float], ...] = ()  # intervals whose speech has no text
    ignored: tuple[tuple[float, float], ...] = ()  # intervals that may be reported or not

    @property
    def words(self) -> list[ReferenceWord]:
        return [word for sentence in self.sentences for word in sentence]


def build_exact_case(aligner: Aligner, clips: list[Audio], texts: list[str]) -> Case:
    """Join one speaker's `clips`, and force-align each for the reference times."""
    system, lang, frontend = aligner.system, aligner.lang, aligner.frontend
    sentences = [lang.normalise_transcript(text) for text in texts]
    vocabulary = sorted({word for sentence in sentences for word in sentence})
    lexicon = build_transcript_lexicon(lang, vocabulary).pronunciations
    word_ids = [1 + np.searchsorted(vocabulary, sentence) for sentence in sentences]
    raw_features = [frontend(clip)[0] for clip in clips]
    cmvn_stats = np.sum([frontend.compute_speech_cmvn_stats(raw) for raw in raw_features], axis=0)
    features = [system.feature_pipeline(raw, cmvn_stats) for raw in raw_features]
    first_pass = ForcedAligner(
        system.alignment_model or system.model, system.tree, lexicon, word_ids
    )
    transitions = system.model.transition_model
    transition_ids = np.concatenate([first_pass.align_transcript(*x) for x in enumerate(features)])
    posteriors = convert_alignment_to_posteriors(
        transitions, lang.silence_phone_ids, transition_ids
    )
    transform = estimate_speaker_transform(
        accumulate_cmllr_stats(system.model.scorer, np.concatenate(features), posteriors),
        compute_cmllr_prior_stats(system.model.am_gmm.gaussians),
        None,
    )
    second_pass = ForcedAligner(system.model, system.tree, lexicon, word_ids)
    timed_sentences = []
    offset_seconds = 0.0
    for index, sentence in enumerate(sentences):
        alignment = second_pass.align_transcript(index, apply_transform(features[index], transform))
        frames = find_word_frame_ranges(transitions, alignment, lang.word_positions)
        times = offset_seconds + frames * get_frame_shift_seconds(system.frontend)
        timed_sentences.append(list(map(ReferenceWord, sentence, *times.T.tolist())))
        offset_seconds += clips[index].seconds
    samples = np.concatenate([clip.samples for clip in clips], axis=1)
    return Case(Audio(samples, clips[0].rate), timed_sentences)


def read_exact_cases(aligner: Aligner, data_dir: Path, speaker_count: int | None) -> list[Case]:
    """Return a case for each of `speaker_count` speakers, who are spaced evenly in sorted order."""
    data = read_data_dir(data_dir)
    speakers = sorted(set(data.utt2spk.values()))
    speaker_count = min(speaker_count or len(speakers), len(speakers))
    speakers = [speakers[index * len(speakers) // speaker_count] for index in range(speaker_count)]
    rate = aligner.frontend.options.sample_rate
    clips = defaultdict(list)
    texts = defaultdict(list)
    for recording in list_recordings(data):
        if any(data.utt2spk[utterance] in speakers for utterance in recording.segments):
            for utterance, audio in recording.read_utterances():
                clips[data.utt2spk[utterance]].append(audio.resample(rate))
                texts[data.utt2spk[utterance]].append(data.tables["text"][utterance])
    return [build_exact_case(aligner, clips[speaker], texts[speaker]) for speaker in speakers]


def shift_sentences(
    sentences: list[list[ReferenceWord]], seconds: float
) -> list[list[ReferenceWord]]:
    return [
        [ReferenceWord(text, start + seconds, end + seconds) for text, start, end in sentence]
        for sentence in sentences
    ]


def iter_faulty_cases(
    case: Case, other: Case, music: Audio, rng: np.random.Generator
) -> Iterator[tuple[str, Case]]:
    """Yield `case` with each kind of fault. Wrong text comes from the `other` speaker's."""
    words, sentences = case.words, case.sentences
    wrong_sentences = [[ReferenceWord(word.text) for word in line] for line in other.sentences]
    wrong_words = [word for sentence in wrong_sentences for word in sentence]
    yield "exact", case

    count = len(words) // 10
    first = rng.integers(len(words) - count + 1)
    interval = words[first].start, words[first + count - 1].end
    yield "deleted tenth", Case(case.audio, [words[:first], words[first + count :]], (interval,))

    indices = rng.choice(len(sentences), max(1, len(sentences) // 10), replace=False)
    inserted, replaced = list(sentences), list(sentences)
    for index in indices:
        wrong_sentence = wrong_sentences[index % len(wrong_sentences)]
        inserted[index] = wrong_sentence + sentences[index]
        replaced[index] = wrong_sentence
    intervals = tuple((sentences[index][0].start, sentences[index][-1].end) for index in indices)
    yield "inserted sentences", Case(case.audio, inserted)
    yield "replaced sentences", Case(case.audio, replaced, ignored=intervals)

    substituted = list(words)
    indices = rng.choice(len(words), len(words) // 10, replace=False)
    for index in indices:
        candidates = [word for word in wrong_words if word.text != words[index].text]
        substituted[index] = candidates[rng.integers(len(candidates))]
    intervals = tuple((words[index].start, words[index].end) for index in indices)
    yield "substituted words", Case(case.audio, [substituted], ignored=intervals)

    middle = len(sentences) // 2
    cut_seconds = (sentences[middle - 1][-1].end + sentences[middle][0].start) / 2
    music_start = rng.uniform(0, music.seconds - INTERLUDE_SECONDS)
    music_samples = music.excerpt(music_start, music_start + INTERLUDE_SECONDS).samples
    before, after = np.split(case.audio.samples, [round(cut_seconds * case.audio.rate)], axis=1)
    samples = np.concatenate([before, music_samples, 0 * music_samples, after], axis=1)
    shifted = sentences[:middle] + shift_sentences(sentences[middle:], 2 * INTERLUDE_SECONDS)
    interval = cut_seconds, cut_seconds + 2 * INTERLUDE_SECONDS
    yield "music and silence", Case(Audio(samples, case.audio.rate), shifted, ignored=(interval,))

    yield "wrong text", Case(case.audio, wrong_sentences, ignored=((0, case.audio.seconds),))


def join_cases(cases: list[Case]) -> Case:
    """Return one recording of all the speakers of `cases`, in turn."""
    offsets = np.cumsum([0] + [case.audio.seconds for case in cases[:-1]]).tolist()
    samples = np.concatenate([case.audio.samples for case in cases], axis=1)
    sentences = []
    intervals = []
    for case, offset in zip(cases, offsets, strict=True):
        sentences += shift_sentences(case.sentences, offset)
        intervals += [(start + offset, end + offset) for start, end in case.untranscribed]
    return Case(replace(cases[0].audio, samples=samples), sentences, tuple(intervals))


def count_outcomes(case: Case, alignment: Alignment) -> Counter[str]:
    """Return the numerators and denominators of the measures, for one recording."""
    counts: Counter[str] = Counter(recordings=1, refused=not alignment.is_match)
    aligned_words = {word.word_index: word for word in alignment.words}
    named_indices = {index for mismatch in alignment.mismatches for index in mismatch.word_indices}
    for index, (_, start, end) in enumerate(case.words):
        kind = "wrong" if math.isnan(start) else "right"
        counts[kind] += 1
        counts[f"{kind} named"] += index in named_indices
        if kind == "right" and (word := aligned_words.get(index)):
            error_seconds = max(abs(word.start - start), abs(word.end - end))
            counts["accurate"] += error_seconds <= TOLERANCE_SECONDS + 1e-6
            counts["over 1 s"] += error_seconds > 1

    def measure_overlap(first: tuple[float, float], second: tuple[float, float]) -> float:
        return max(0, min(first[1], second[1]) - max(first[0], second[0]))

    intervals = [(mismatch.start, mismatch.end) for mismatch in alignment.mismatches]
    for interval in case.untranscribed:
        overlap_seconds = sum(measure_overlap(interval, other) for other in intervals)
        counts["gaps"] += 1
        counts["gaps named"] += overlap_seconds > (interval[1] - interval[0]) / 2
    for interval, mismatch in zip(intervals, alignment.mismatches, strict=True):
        is_expected = any(
            measure_overlap(interval, other) for other in case.untranscribed + case.ignored
        )
        counts["false gaps"] += mismatch.kind == "untranscribed" and not is_expected
    return counts


def format_row(name: str, counts: Counter[str]) -> str:
    def format_percentage(numerator: str, denominator: str) -> str:
        return f"{100 * counts[numerator] / counts[denominator]:.1f}" if counts[denominator] else ""

    cells = [
        name,
        counts["right"],
        format_percentage("accurate", "right"),
        format_percentage("over 1 s", "right"),
        format_percentage("right named", "right"),
        counts["wrong"],
        format_percentage("wrong named", "wrong"),
        f"{counts['gaps named']}/{counts['gaps']}",
        counts["false gaps"],
        f"{counts['refused']}/{counts['recordings']}",
        f"{counts['audio ms'] / 60_000:.1f}",
        f"{counts['cpu ms'] / 1000:.1f}",
    ]
    return "\t".join(map(str, cells))


HEADER = (
    "case\tright_words\twithin_0.1s\tover_1s\tright_named\twrong_words\twrong_named\tgaps_named\t"
    "false_gaps\trefused\taudio_minutes\tcpu_seconds"
)


def iter_cases(exact_cases: list[Case]) -> Iterator[tuple[str, Case]]:
    """Yield each speaker's faulty cases, and then one recording of all the speakers."""
    music_directory = find_installed_music()
    if not music_directory:
        raise SystemExit("Install Debian's asterisk-moh-opsound-wav, for the music.")
    music = read_audio(find_audio(music_directory)[0]).resample(exact_cases[0].audio.rate)
    rng = np.random.default_rng(0)
    deleted_cases = []
    for index, exact_case in enumerate(exact_cases):
        for name, case in iter_faulty_cases(exact_case, exact_cases[index - 1], music, rng):
            yield name, case
            if case.untranscribed:
                deleted_cases.append(case)
    yield "all speakers, deleted tenths", join_cases(deleted_cases)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("model_dir", type=Path, help="exported recogniser")
    parser.add_argument("data_dir", type=Path, help="data directory with transcripts")
    parser.add_argument("--speakers", type=int, help="number of speakers; default: all")
    arguments = parser.parse_args()
    aligner = pyaccent.load_recogniser(arguments.model_dir).aligner
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for name, case in iter_cases(read_exact_cases(aligner, arguments.data_dir, arguments.speakers)):
        start_time = time.process_time()
        alignment = aligner.align(case.audio, " ".join(word.text for word in case.words))
        totals[name]["cpu ms"] += round(1000 * (time.process_time() - start_time))
        totals[name]["audio ms"] += round(1000 * case.audio.seconds)
        totals[name].update(count_outcomes(case, alignment))
    print(HEADER)
    for name, counts in totals.items():
        print(format_row(name, counts))


if __name__ == "__main__":
    main()
