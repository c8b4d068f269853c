"""Training data, cached on disk in shards so that memory use is independent of corpus size."""

from __future__ import annotations

import functools
import itertools
import operator
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import TypeVar

import numpy as np

from pyaccent.arrays import Floats, Ints, compute_offsets
from pyaccent.asr.archives import (
    ALIGNMENT_ARCHIVE,
    read_job_archives,
    read_transforms,
    write_job_archive,
    write_transforms,
)
from pyaccent.asr.speech_data import SpeechData
from pyaccent.asr.system import GmmHmmSystem
from pyaccent.data.directory import Table
from pyaccent.errors import PyaccentError, add_error_context, format_truncated_list
from pyaccent.frontend.feature_pipeline import FeaturePipeline
from pyaccent.frontend.features import Features
from pyaccent.hmm.transitions import TransitionModel
from pyaccent.io.tables import encode_gzipped_record, read_integers
from pyaccent.io.text import write_text_table
from pyaccent.lang.directory import Lang
from pyaccent.lang.text import get_transcripts
from pyaccent.log import logger
from pyaccent.runtime.jobs import Jobs
from pyaccent.transform.affine import apply_transform

T = TypeVar("T")

_SHARD_FRAMES = 50_000
# With smaller shards, summing their statistics would take longer than accumulating them.
_MIN_SHARD_FRAMES_PER_GAUSSIAN = 2


@dataclass(frozen=True, eq=False)
class TrainingShard:
    """Consecutive utterances, whose features and alignments are concatenated in cache files."""

    path_prefix: Path  # of the cache files
    utterance_ids: list[str]
    speaker_ids: list[str]  # for each utterance
    frame_offsets: Ints  # (num_utterances + 1,)
    word_ids: list[Ints]  # each utterance's transcript
    transforms: Mapping[str, Floats] = field(default_factory=dict)  # CMLLR, by speaker

    def get_utterance_slices(self) -> list[slice]:
        """Return the frame range of each utterance."""
        return [slice(start, end) for start, end in itertools.pairwise(self.frame_offsets.tolist())]

    def iter_speaker_slices(self) -> Iterator[tuple[str, slice]]:
        """Yield (speaker, frame range) for each run of utterances by one speaker."""
        start = 0
        for speaker, run in itertools.groupby(self.speaker_ids):
            end = start + len(list(run))
            yield speaker, slice(self.frame_offsets[start], self.frame_offsets[end])
            start = end

    def load_unadapted_features(self) -> Floats:
        """Return the (num_frames, dim) features before CMLLR."""
        return np.load(f"{self.path_prefix}.features.npy")

    def load_features(self) -> Floats:
        """Return the (num_frames, dim) features after each speaker's CMLLR transform, if any."""
        features = self.load_unadapted_features()
        for speaker, frames in self.iter_speaker_slices():
            features[frames] = apply_transform(features[frames], self.transforms.get(speaker))
        return features

    def load_alignment(self) -> Ints:
        """Return the transition id of each frame, which is 0 in unaligned utterances."""
        return np.load(f"{self.path_prefix}.ids.npy")

    def save_alignment(self, alignment: Ints) -> None:
        np.save(f"{self.path_prefix}.ids.npy", alignment.astype(np.int32))

    def load_aligned_frames(self) -> tuple[Ints, Ints]:
        """Return the indices of the aligned frames, and their transition ids."""
        alignment = self.load_alignment()
        frame_indices = np.flatnonzero(alignment)
        return frame_indices, alignment[frame_indices]


class TrainingSet:
    """The transcribed utterances of a data directory, with map-reduce over their shards."""

    def __init__(
        self, speech_data: SpeechData, lang: Lang, cache_dir: Path, jobs: Jobs, num_gaussians: int
    ) -> None:
        self.speech_data = speech_data
        self.lang = lang
        self.jobs = jobs
        self.transforms: dict[str, Floats] = {}  # CMLLR, by speaker
        self.oov_counts = Counter[str]()

        text = get_transcripts(speech_data.data)
        transcribed = [
            utterance for utterance in speech_data.features.utterances if utterance.key in text
        ]
        shard_frames = max(_SHARD_FRAMES, _MIN_SHARD_FRAMES_PER_GAUSSIAN * num_gaussians)
        features = replace(speech_data.features, utterances=transcribed)
        self._shard_features = features.split_into_shards(shard_frames)
        self._shards: list[TrainingShard] = []
        for index, shard_features in enumerate(self._shard_features):
            utterances = shard_features.utterances
            word_ids = []
            for utterance in utterances:
                transcript, oov_words = lang.encode_transcript(text[utterance.key])
                word_ids.append(transcript)
                self.oov_counts.update(oov_words)
            shard = TrainingShard(
                cache_dir / str(index),
                [utterance.key for utterance in utterances],
                [utterance.speaker for utterance in utterances],
                compute_offsets(np.array([utterance.frame_count for utterance in utterances])),
                word_ids,
            )
            self._shards.append(shard)

    @classmethod
    @contextmanager
    def open(
        cls, data_dir: Path, lang_dir: Path, out_dir: Path, jobs: Jobs, num_gaussians: int = 0
    ) -> Iterator[TrainingSet]:
        """Yield the set with an empty cache, in a temporary directory under `out_dir`.

        `num_gaussians` is the size of the model to be trained. A large model gets larger shards.
        """
        with tempfile.TemporaryDirectory(dir=out_dir.absolute()) as cache_dir:
            yield cls(
                SpeechData.open(data_dir), Lang(lang_dir), Path(cache_dir), jobs, num_gaussians
            )

    @classmethod
    @contextmanager
    def open_aligned(
        cls,
        data_dir: Path,
        lang_dir: Path,
        system: GmmHmmSystem,
        model_dir: Path,
        out_dir: Path,
        jobs: Jobs,
    ) -> Iterator[TrainingSet]:
        """Yield the set with `system`'s features, and `model_dir`'s alignments and transforms."""
        num_gaussians = system.model.am_gmm.gaussians.num_gaussians
        with cls.open(data_dir, lang_dir, out_dir, jobs, num_gaussians) as training_set:
            training_set.lang.require_same_phones(model_dir)
            system.require_features(training_set.speech_data.features)
            training_set.read_alignments(model_dir, system.model.transition_model)
            training_set.cache_features(system.feature_pipeline)
            if system.alignment_model:
                training_set.transforms = read_transforms(model_dir)
            yield training_set

    @property
    def num_frames(self) -> int:
        return sum(int(shard.frame_offsets[-1]) for shard in self._shards)

    @property
    def shards(self) -> list[TrainingShard]:
        """The shards, each with the current transforms of its speakers."""
        shards = []
        for shard in self._shards:
            transforms = {
                speaker: self.transforms[speaker]
                for speaker in shard.speaker_ids
                if speaker in self.transforms
            }
            shards.append(replace(shard, transforms=transforms))
        return shards

    def map_shards(
        self,
        progress_label: str,
        function: Callable[..., T],
        *arguments: object,
        speakers: set[str] | None = None,
    ) -> Iterator[T]:
        """Yield `function(*arguments, shard)` for each shard, in order, computed in parallel.

        Shards without any of `speakers` are skipped, except that there is always one result.
        """
        shards = self.shards
        if speakers is not None:
            selected = [shard for shard in shards if not speakers.isdisjoint(shard.speaker_ids)]
            shards = selected or shards[:1]
        return self.jobs.map(functools.partial(function, *arguments), shards, progress_label)

    def sum_over_shards(
        self,
        progress_label: str,
        function: Callable[..., T],
        *arguments: object,
        speakers: set[str] | None = None,
    ) -> T:
        """Return the sum of the results of `map_shards`, added in shard order."""
        results = self.map_shards(progress_label, function, *arguments, speakers=speakers)
        return functools.reduce(operator.add, results)

    def cache_features(self, feature_pipeline: FeaturePipeline) -> None:
        """Cache the output of `feature_pipeline`, and discard transforms of earlier features."""
        self.transforms = {}
        tasks = [
            (shard, features, self.speech_data.get_cmvn_locations(features))
            for shard, features in zip(self._shards, self._shard_features, strict=True)
        ]
        cache_shard = functools.partial(_cache_shard_features, feature_pipeline)
        for _ in self.jobs.map(cache_shard, tasks, "Reading features"):
            pass

    def read_alignments(self, ali_dir: Path, transition_model: TransitionModel) -> None:
        """Cache the alignments of `ali_dir`. Utterances that it omits stay unaligned."""
        shard_by_utterance = {}
        frames_by_utterance = {}
        for shard in self._shards:
            shard.save_alignment(np.zeros(shard.frame_offsets[-1]))
            for key, frames in zip(shard.utterance_ids, shard.get_utterance_slices(), strict=True):
                shard_by_utterance[key] = shard
                frames_by_utterance[key] = frames
        records = (
            (key, transition_ids)
            for key, transition_ids in read_job_archives(ali_dir, ALIGNMENT_ARCHIVE, read_integers)
            if key in shard_by_utterance
        )
        aligned_count = 0
        for shard, run in itertools.groupby(records, lambda record: shard_by_utterance[record[0]]):
            alignment = shard.load_alignment()
            for key, transition_ids in run:
                frames = frames_by_utterance[key]
                frame_count = frames.stop - frames.start
                with add_error_context(f"{ali_dir}: the alignment of {key}"):
                    if len(transition_ids) != frame_count:
                        raise PyaccentError(
                            f"it has {len(transition_ids)} frames, but the features have "
                            f"{frame_count}. Rerun steps/align_data.sh."
                        )
                    transition_model.require_transition_ids(transition_ids)
                alignment[frames] = transition_ids
                aligned_count += 1
            shard.save_alignment(alignment)
        if not aligned_count:
            raise PyaccentError(
                f"{ali_dir} has no alignment for any utterance of {self.speech_data.data.path}. "
                "Run steps/align_data.sh."
            )

    def write_alignments(self, out_dir: Path) -> None:
        """Write ali.1.gz, any transforms, and the lists `unaligned` and `missing_words`."""
        unaligned_keys = []

        def encode_records() -> Iterator[bytes]:
            for shard in self._shards:
                alignment = shard.load_alignment()
                slices = shard.get_utterance_slices()
                for key, frames in zip(shard.utterance_ids, slices, strict=True):
                    if alignment[frames].any():
                        yield encode_gzipped_record(key, alignment[frames])
                    else:
                        unaligned_keys.append(key)

        write_job_archive(out_dir, ALIGNMENT_ARCHIVE, encode_records())
        if self.transforms:
            write_transforms(out_dir, self.transforms)
        write_text_table(out_dir / "unaligned", dict.fromkeys(unaligned_keys, ""))
        write_text_table(out_dir / "missing_words", self.oov_counts)
        if self.oov_counts:
            word_count = sum(len(words) for shard in self._shards for words in shard.word_ids)
            oov_count = self.oov_counts.total()
            logger.warning(
                "%d of %d words (%.1f%%) are not in the lexicon and were aligned as noise: %s. "
                "Add the %d entries of the file missing_words to the lexicon.",
                oov_count,
                word_count,
                100 * oov_count / word_count,
                format_truncated_list([word for word, _ in self.oov_counts.most_common()]),
                len(self.oov_counts),
            )
        if unaligned_keys:
            logger.warning(
                "%d utterances would not align, and are not trained on: %s.",
                len(unaligned_keys),
                format_truncated_list(unaligned_keys, 3),
            )


def _cache_shard_features(
    feature_pipeline: FeaturePipeline, task: tuple[TrainingShard, Features, Table]
) -> None:
    shard, stored_features, cmvn_locations = task
    matrices = list(feature_pipeline.apply_to_utterances(stored_features, cmvn_locations))
    if [len(matrix) for matrix in matrices] != np.diff(shard.frame_offsets).tolist():
        raise PyaccentError(
            f"{stored_features.path / 'utt2num_frames'} does not match the frame counts of the "
            "features. Remove it."
        )
    np.save(f"{shard.path_prefix}.features.npy", np.concatenate(matrices))
