"""The corpora that local/download_corpus.sh fetches: their archives, licences and credits."""

from __future__ import annotations

from dataclasses import dataclass

DOWNLOAD_RECORD = "download.json"  # in the directory of a finished download


@dataclass(frozen=True)
class CorpusArchive:
    """A published .zip or .tar.gz file."""

    name: str
    size_bytes: int | None  # None if it is unknown
    sha256: str
    fallback_url: str = ""  # tried if the download from the corpus's base_url fails


@dataclass(frozen=True)
class FreeCorpus:
    """A corpus that can be downloaded without an account."""

    title: str
    licence: str
    credit: str
    base_url: str  # of the directory that holds the archives
    archives: tuple[CorpusArchive, ...]
    top_directory: str = ""  # the directory that holds the corpus in its only archive, if any


_CC_BY = "CC BY 4.0, https://creativecommons.org/licenses/by/4.0/"
_CC_BY_SA = "CC BY-SA 4.0, https://creativecommons.org/licenses/by-sa/4.0/"

# The keys are also values of --corpus. docs/corpora.md gives the source of each size and checksum.
FREE_CORPORA = {
    "speechocean": FreeCorpus(
        "speechocean762 (OpenSLR 101): English sentences by speakers of Mandarin",
        _CC_BY,
        'Zhang et al., "speechocean762: An Open-Source Non-native English Speech Corpus for '
        'Pronunciation Assessment", Interspeech 2021. SpeechOcean and Xiaomi.',
        "https://www.openslr.org/resources/101",
        (
            CorpusArchive(
                "speechocean762.tar.gz",
                520_810_923,
                "876c34b828c2ebcc35ba2ff1ba5947d50e6b0162fc4a4af91db0942422b3bdd5",
            ),
        ),
        top_directory="speechocean762",
    ),
    "openslr83": FreeCorpus(
        "OpenSLR 83: six English accents of the UK and Ireland",
        _CC_BY_SA,
        'Demirsahin et al., "Open-source Multi-speaker Corpora of the English Accents in the '
        'British Isles", LREC 2020. Copyright 2018, 2019 Google, Inc.',
        "https://www.openslr.org/resources/83",
        (
            CorpusArchive(
                "irish_english_male.zip",
                164_531_638,
                "2e5dbae4cc27e0e24e21f21c8e7464d219feb703f5fee3e567de6561a05024ed",
            ),
            CorpusArchive(
                "midlands_english_female.zip",
                103_085_118,
                "aa1083a319e52d658b85c162905ec27cdf2ac6d5645b4caeab05a385a2c8a37f",
            ),
            CorpusArchive(
                "midlands_english_male.zip",
                166_833_961,
                "8192c7a0626eb742f9999e63162289f8f9a86c9cb49ef68298dc7f624acaebcf",
            ),
            CorpusArchive(
                "northern_english_female.zip",
                314_983_063,
                "22b6229d08481e7605b028185dc55dccd0611db428854f2d485d9ff34395a65c",
            ),
            CorpusArchive(
                "northern_english_male.zip",
                817_772_034,
                "b627d500d1b2e3c4921fb6d91338ead7b972f67c1c2f0babb300e0ef844c7248",
            ),
            CorpusArchive(
                "scottish_english_female.zip",
                351_443_880,
                "2dbe5545a7ab87112c7730086586f738ec4f42171f7738628ba084ed4ba15ccb",
            ),
            CorpusArchive(
                "scottish_english_male.zip",
                620_254_118,
                "c7d2d9cd581c48a8323f6cc3886d879e2e7aca5931d98228e07d07b350d9f9a9",
            ),
            CorpusArchive(
                "southern_english_female.zip",
                1_636_701_939,
                "e0a2e8e64b9efdbd7bae5cdf33ac8b81db495b499c9d40da0a7d7842e42b1e76",
            ),
            CorpusArchive(
                "southern_english_male.zip",
                1_700_955_740,
                "788b1c59fb5713b0e1efebc02b7aa1b55182b21955493b299b9941c70a878cad",
            ),
            CorpusArchive(
                "welsh_english_female.zip",
                595_683_538,
                "3c2465b9618e33f42c7d2ee753b54ae593714e758e236efcdd56c14c5bd89f1d",
            ),
            CorpusArchive(
                "welsh_english_male.zip",
                757_645_790,
                "eaf8de0f8872bb647d5c159bb33713cfd58966bd59d733f5f399793778ea5058",
            ),
        ),
    ),
    "openslr70": FreeCorpus(
        "OpenSLR 70: Nigerian English",
        _CC_BY_SA,
        "Crowdsourced high-quality Nigerian English speech data set. Copyright 2018, 2019 "
        "Google, Inc.",
        "https://www.openslr.org/resources/70",
        (
            CorpusArchive(
                "en_ng_female.zip",
                759_856_787,
                "e840afea824c9075db8c7d574e993837c6a4861fd0ff0275c4cc223aa00a785c",
            ),
            CorpusArchive(
                "en_ng_male.zip",
                454_098_409,
                "f619d09d5ffdf0d4044ef1d57585eeaa50c0cbf08844782a9dd08f56ea9e567f",
            ),
        ),
    ),
    "vctk": FreeCorpus(
        "CSTR VCTK Corpus 0.92: 110 speakers of English with various accents",
        _CC_BY,
        'Veaux, Yamagishi and MacDonald, "CSTR VCTK Corpus: English Multi-speaker Corpus for CSTR '
        'Voice Cloning Toolkit". The Centre for Speech Technology Research, University of '
        "Edinburgh.",
        "https://datashare.ed.ac.uk/bitstream/handle/10283/3443",
        (
            CorpusArchive(
                "VCTK-Corpus-0.92.zip",
                11_747_302_977,
                "f96258be9fdc2cbff6559541aae7ea4f59df3fcaf5cf963aae5ca647357e359c",
                "https://datashare.ed.ac.uk/server/api/core/bitstreams/"
                "535f4286-e54c-4038-838c-a02285e32cb2/content",
            ),
        ),
    ),
}
