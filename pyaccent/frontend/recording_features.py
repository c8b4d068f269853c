"""A recogniser's features of a whole recording, with CMVN and a transform for each speaker."""

from __future__ import annotations

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from pyaccent.arrays import Floats, Ints
from pyaccent.frontend.description import get_frame_shift_seconds
from pyaccent.frontend.feature_pipeline import FeaturePipeline
from pyaccent.frontend.frontends import AsrFrontend
from pyaccent.io.audio_signal import AudioSignal
from pyaccent.runtime.threads import map_threads
from pyaccent.transform.affine import apply_transform

_BLOCK_FRAMES = 5600
_BLOCK_MARGIN_FRAMES = 100  # on each side, for the pitch tracker and the encoder


def compute_raw_features(frontend: AsrFrontend, audio: AudioSignal, threads: int = 1) -> Floats:
    """Return the features of mono `audio`, (frames, dim), which is read a block at a time."""
    frame_shift = get_frame_shift_seconds(frontend.description)

    def compute_block(start: int) -> Floats:
        margin = min(start, _BLOCK_MARGIN_FRAMES)
        end = start + _BLOCK_FRAMES + _BLOCK_MARGIN_FRAMES
        excerpt = audio.excerpt((start - margin) * frame_shift, end * frame_shift)
        return frontend(excerpt)[0][margin : margin + _BLOCK_FRAMES]

    block_starts = range(0, 1 + int(audio.seconds / frame_shift), _BLOCK_FRAMES)
    return np.concatenate(list(map_threads(compute_block, block_starts, threads)))


@dataclass(frozen=True)
class RecordingFeatures:
    """Computes the acoustic model's input for any range of frames. Only `raw` is stored."""

    raw: Floats  # (frames, dim), from the frontend
    pipeline: FeaturePipeline
    turn_starts: Ints  # sorted frame indices, from 0; a turn lasts until the next one
    turn_speakers: Sequence[int]
    cmvn_stats: Mapping[int, Floats]  # by speaker
    transforms: Mapping[int, Floats] = field(default_factory=dict)  # CMLLR, by speaker

    def __len__(self) -> int:
        return len(self.raw)

    def iter_turns(self, frames: slice) -> Iterator[tuple[int, slice]]:
        """Yield the speaker and the frames of each turn's intersection with `frames`."""
        index = int(np.searchsorted(self.turn_starts, frames.start, "right")) - 1
        start = frames.start
        stop = min(frames.stop, len(self))
        while start < stop:
            is_last = index + 1 == len(self.turn_starts)
            end = stop if is_last else min(stop, self.turn_starts[index + 1])
            if end > start:
                yield self.turn_speakers[index], slice(start, end)
            index += 1
            start = end

    def compute_frames(self, frames: slice) -> Floats:
        """Return the model's input for `frames`, as (frames, dim)."""
        blocks = []
        for speaker, turn in self.iter_turns(frames):
            margin = min(turn.start, self.pipeline.context_frames)
            raw = self.raw[turn.start - margin : turn.stop + self.pipeline.context_frames]
            block = self.pipeline(raw, self.cmvn_stats[speaker])[margin:][: turn.stop - turn.start]
            blocks.append(apply_transform(block, self.transforms.get(speaker)))
        return np.concatenate(blocks)
