"""Extract the recogniser's features and per-speaker CMVN statistics."""

from __future__ import annotations

from dataclasses import dataclass

from pyaccent.errors import UsageError, format_truncated_list
from pyaccent.frontend.corpus_features import get_corpus_feature_options, import_corpus_features
from pyaccent.frontend.equalise import choose_sample_rate
from pyaccent.frontend.feature_archive import (
    AudioDataDir,
    EncoderDir,
    FeatureOutputDir,
    LikeModelDir,
    MaxDroppedPercent,
    guess_sample_rate,
    read_audio_data_dir,
    write_feature_archive,
    write_feature_tables,
)
from pyaccent.frontend.frontends import AsrFrontend, AsrFrontendOptions
from pyaccent.log import logger
from pyaccent.options import require_between
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@dataclass(frozen=True)
class AsrFeatureOptions:
    """The options of make_asr_feats."""

    frontend: AsrFrontendOptions = AsrFrontendOptions()
    max_dropped: MaxDroppedPercent = 5.0

    def __post_init__(self) -> None:
        require_between(self, 0, 100, "max_dropped")


@step
def make_asr_feats(
    data_dir: AudioDataDir,
    out_dir: FeatureOutputDir,
    options: AsrFeatureOptions,
    jobs: Jobs = Jobs(),
    *,
    like: LikeModelDir = None,
    encoder: EncoderDir = None,
) -> None:
    """Copy a data directory and add the recogniser's features and per-speaker CMVN statistics.

    By default, the features are 12 PLP cepstra, log energy and pitch. As in Kaldi, models apply
    CMVN and add deltas, or shifted deltas, as they read them. Audio is resampled to the corpus's
    lowest common sample rate, or to --sample-frequency if that is lower; a few files with a lower
    rate are upsampled. Unusable utterances are dropped and listed with the reasons in
    <out-dir>/dropped.

    With --feature-type=corpus, no audio is read. The input's feats.scp is copied, without pitch.
    """
    if corpus_options := get_corpus_feature_options(options.frontend, like):
        if encoder:
            raise UsageError("--encoder needs audio, and the feature type corpus reads none.")
        import_corpus_features(data_dir, out_dir, corpus_options, options.max_dropped, jobs)
        return
    data = read_audio_data_dir(data_dir)
    if like:
        frontend = AsrFrontend.from_directory(like, encoder)
        summary = write_feature_archive(data, out_dir, frontend, jobs)
    else:
        guessed_rate = guess_sample_rate(data, options.frontend.sample_rate)
        frontend = AsrFrontend(options.frontend.replace_sample_rate(guessed_rate), encoder)
        summary = write_feature_archive(data, out_dir, frontend, jobs)
        rate = choose_sample_rate(data, summary.bands, options.frontend.sample_rate)
        upsampled_keys = [key for key, band in summary.bands.items() if band.sample_rate < rate]
        if upsampled_keys:
            logger.warning(
                "upsampled %d utterances to the corpus's rate of %d Hz: %s.",
                len(upsampled_keys),
                rate,
                format_truncated_list(upsampled_keys),
            )
        if rate != guessed_rate:
            frontend = AsrFrontend(options.frontend.replace_sample_rate(rate), encoder)
            summary = write_feature_archive(data, out_dir, frontend, jobs)
    write_feature_tables(data, out_dir, frontend.description, summary, {}, options.max_dropped)
