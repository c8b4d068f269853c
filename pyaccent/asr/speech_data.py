"""A data directory with the features, CMVN statistics and speaker labels that ASR requires."""

from __future__ import annotations

from dataclasses import dataclass
from pathlib import Path

from pyaccent.asr.system import SpeakerGroup
from pyaccent.data.directory import DataDir, Table
from pyaccent.data.validation import read_data_dir
from pyaccent.errors import PyaccentError, format_truncated_list
from pyaccent.frontend.features import Features


@dataclass(frozen=True)
class SpeechData:
    """A data directory and the index of its features."""

    data: DataDir
    features: Features

    @classmethod
    def open(cls, data_dir: Path) -> SpeechData:
        """Read `data_dir`, and check that it has features and CMVN statistics for each speaker."""
        data = read_data_dir(data_dir)
        features = Features.from_data_dir(data, "steps/make_asr_feats.sh")
        missing_speakers = sorted(set(data.utt2spk.values()) - data.get_table("cmvn.scp").keys())
        if missing_speakers:
            raise PyaccentError(
                f"{data_dir / 'cmvn.scp'} has no statistics for "
                f"{format_truncated_list(missing_speakers)}. Make the "
                "features with steps/make_asr_feats.sh, or run Kaldi's compute_cmvn_stats.sh."
            )
        return cls(data, features)

    def get_cmvn_locations(self, features: Features) -> Table:
        """Return the entries of cmvn.scp for the speakers in `features`."""
        return {
            utterance.speaker: self.data.tables["cmvn.scp"][utterance.speaker]
            for utterance in features.utterances
        }

    def get_speaker_groups(self) -> dict[str, SpeakerGroup]:
        """Return each speaker's accent, gender and cluster. An unknown label is empty."""
        genders = self.data.get_table("spk2gender")
        accents = self.data.get_regions()
        clusters = self.data.get_table("spk2cluster")
        return {
            utterance.speaker: SpeakerGroup(
                accent=accents.get(utterance.key, ""),
                gender=genders.get(utterance.speaker, ""),
                cluster=clusters.get(utterance.speaker, ""),
            )
            for utterance in self.features.utterances
        }
