"""Extract the accent classifier's features, in a band that all accents share."""

from __future__ import annotations

from dataclasses import dataclass, replace

from pyaccent.data.directory import Table
from pyaccent.frontend.corpus_features import get_corpus_feature_options, import_corpus_features
from pyaccent.frontend.equalise import CorpusBand, choose_corpus_band
from pyaccent.frontend.feature_archive import (
    AudioDataDir,
    FeatureOutputDir,
    LikeModelDir,
    MaxDroppedPercent,
    guess_sample_rate,
    read_audio_data_dir,
    write_feature_archive,
    write_feature_tables,
)
from pyaccent.frontend.frontends import AccentFrontend, AccentFrontendOptions
from pyaccent.log import logger
from pyaccent.options import require_between
from pyaccent.runtime.jobs import Jobs
from pyaccent.runtime.step import step


@dataclass(frozen=True)
class AccentFeatureOptions:
    """The options of make_accent_feats."""

    frontend: AccentFrontendOptions = AccentFrontendOptions()
    max_dropped: MaxDroppedPercent = 5.0

    def __post_init__(self) -> None:
        require_between(self, 0, 100, "max_dropped")


@step
def make_accent_feats(
    data_dir: AudioDataDir,
    out_dir: FeatureOutputDir,
    options: AccentFeatureOptions,
    jobs: Jobs = Jobs(),
    *,
    like: LikeModelDir = None,
) -> None:
    """Copy a data directory and add normalised features with deltas.

    Each utterance's bandwidth is measured from its spectrum. All audio is resampled, to at most
    --sample-frequency, and filtered to the band that all accents share, so that bandwidth cannot
    identify an accent. Unusable utterances, and a few that are much narrower than the rest, are
    dropped and listed with the reasons in <out-dir>/dropped.

    With --feature-type=corpus, no audio is read. The input's feats.scp gets the deltas and the
    normalisation, and --vad uses its vad.scp, if it has one.
    """
    if corpus_options := get_corpus_feature_options(options.frontend, like):
        import_corpus_features(data_dir, out_dir, corpus_options, options.max_dropped, jobs)
        return
    data = read_audio_data_dir(data_dir)
    outliers: Table = {}
    if like:
        frontend = AccentFrontend(AccentFrontendOptions.read(like))
        summary = write_feature_archive(data, out_dir, frontend, jobs)
    else:
        # Most corpora need no filter, so the bands are measured while features are extracted.
        guessed_rate = guess_sample_rate(data, options.frontend.sample_rate)
        frontend = AccentFrontend(options.frontend.replace_sample_rate(guessed_rate))
        summary = write_feature_archive(data, out_dir, frontend, jobs, measure_spectra=True)
        band = choose_corpus_band(data, summary.bands, options.frontend.sample_rate)
        equalised_options = _apply_corpus_band(options.frontend, band)
        outliers = band.outliers
        if equalised_options != frontend.options or outliers:
            frontend = AccentFrontend(equalised_options)
            inliers = data.select_utterances(key for key in data.utt2spk if key not in outliers)
            summary = write_feature_archive(inliers, out_dir, frontend, jobs)
    write_feature_tables(
        data, out_dir, frontend.description, summary, outliers, options.max_dropped
    )


def _apply_corpus_band(options: AccentFrontendOptions, band: CorpusBand) -> AccentFrontendOptions:
    """Return `options` limited to `band`. A narrower band in `options` is kept."""
    if band.sample_rate < options.sample_rate:
        logger.info("The corpus's bandwidth needs a sample rate of only %d Hz.", band.sample_rate)
    if band.high_pass_freq or band.low_pass_freq:
        logger.info(
            "The recordings differ in bandwidth, so all audio is filtered to %g to %g Hz.",
            band.high_pass_freq,
            band.low_pass_freq or band.sample_rate / 2,
        )
    low_pass_freqs = [freq for freq in (options.low_pass_freq, band.low_pass_freq) if freq]
    return replace(
        options.replace_sample_rate(band.sample_rate),
        high_pass_freq=max(options.high_pass_freq, band.high_pass_freq),
        low_pass_freq=min(low_pass_freqs, default=0.0),
    )
