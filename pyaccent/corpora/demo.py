"""A small synthetic corpus: espeak-ng reads generated sentences in several of its accents.

Each speaker has a vocal tract length, a microphone, a room and a noise level, all independent of
the accent. Every accent draws on the same words, with the same spellings.
"""

from __future__ import annotations

import itertools
import subprocess
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import soundfile

from pyaccent.arrays import Floats
from pyaccent.corpora.entries import CorpusEntry
from pyaccent.errors import PyaccentError
from pyaccent.frontend.augment import create_utterance_rng, generate_coloured_noise
from pyaccent.io.audio import read_audio
from pyaccent.io.audio_signal import Audio

_ESPEAK_VOICES = {
    "american": "en-us",
    "caribbean": "en-029",
    "lancashire": "en-gb-x-gbclan",
    "scottish": "en-gb-scotland",
    "west_midlands": "en-gb-x-gbcwmd",
}
# An espeak-ng variant, such as m3, speaks every accent. Its name gives its gender and its fold.
_VARIANTS = [f"{gender}{fold}" for fold in range(1, 6) for gender in "mf"]
_SENTENCES_PER_SPEAKER = 10
_SEED = 0
_SAMPLE_RATE_HZ = 16000
_PADDING_SAMPLES = _SAMPLE_RATE_HZ // 5  # at each end
_WORDS_PER_MINUTE_RANGE = (145, 180)
_PITCH_RANGE = (35, 65)  # on espeak-ng's scale of 0 to 99
_GAIN = 0.8
_NOISE_STDDEV = 8.0  # in 16-bit sample values: no real recording has digital silence

_SENTENCE_BREAK = '<break time="1000ms"/>'  # SSML
_MIN_BREAK_SAMPLES = _SAMPLE_RATE_HZ // 2
_SILENCE_AMPLITUDE = 100  # in 16-bit sample values

_FREQUENCY_WARP_RANGE = (0.88, 1.14)  # scales the formants, as a vocal tract's length does
_EQUALISER_KNOTS_HZ = (100, 250, 600, 1500, 3500, 8000)
_EQUALISER_STDDEV_DB = 4.0
_REVERB_SECONDS_RANGE = (0.05, 0.3)
_REVERB_GAIN_RANGE = (0.0, 0.4)  # relative to the direct sound
_SNR_RANGE_DB = (12, 25)
_PEAK_AMPLITUDE = 20_000  # in 16-bit sample values

# A sentence has one word of each slot, as in audiology's matrix test: JOAN PACKED WET CAPES. The
# words are short and alike, and any may follow any other, so the acoustic model decides the WER.
_SLOTS = (
    """BEN BILL BURT BART DAN DAWN DEAN DON JAN JANE JEAN JEN JILL JOAN JOHN JUNE KATE KIT KURT LEN
    LYNN MACK MARK MICK MIKE NAT NATE PAT PETE ROD RUTH TIM TOM""",
    """BEAT BIT BOUGHT CAUGHT CUT FELT GOT HAD HEARD HID LACKED LICKED LIKED LOCKED MADE MET PACKED
    PARKED PICKED POKED SAILED SEALED SOLD STACKED STOCKED TAPED TAPPED TIPPED TOOK TUCKED""",
    """BAD BIG BLACK BLEAK COLD COOL DEAD DULL FAST FAT FINE FIRST FIT FULL FUN GOOD HARD HOT LATE
    LIGHT NEAT ODD OLD PALE RED RUDE SHORT TALL TEN THIN WET WHITE""",
    """BAGS BALLS BATS BEADS BEDS BELLS BIRDS BOARDS BOATS BOOTS BOWLS BUDS BUGS BULLS CAPES CAPS
    CARTS CATS COATS COPS COTS CUPS HATS HEARTS HUTS KITES KNOTS NETS NOTES NUTS PANS PENS PINES
    PINS SACKS SOCKS TAILS TILES TOOLS""",
)


def generate_demo_entries() -> list[CorpusEntry]:
    """Return the demo's utterances, with relative paths and distinct sentences.

    An entry's `speaker` is the espeak-ng variant. Its directory, ACCENT_VARIANT, is the speaker id.
    """
    rng = np.random.default_rng(_SEED)
    # Words are drawn without replacement, so that every training set has all of them.
    word_streams = [
        itertools.chain.from_iterable(map(rng.permutation, itertools.repeat(slot.split())))
        for slot in _SLOTS
    ]
    entries = []
    for accent, variant in itertools.product(_ESPEAK_VOICES, _VARIANTS):
        for number in range(1, _SENTENCES_PER_SPEAKER + 1):
            path = Path(f"{accent}_{variant}", f"{number:02}.wav")
            text = " ".join(next(words) for words in word_streams)
            entries.append(CorpusEntry("", path, accent, variant, text))
    return entries


def synthesise_speaker(root: Path, entries: Sequence[CorpusEntry]) -> float:
    """Write the audio of one speaker's `entries` below `root`, and return its total seconds."""
    speaker_dir = entries[0].path.parent
    rng = create_utterance_rng(f"{_SEED} {speaker_dir}")
    warp_factor = np.exp(rng.uniform(*np.log(_FREQUENCY_WARP_RANGE)))
    noise_gain = 10 ** (-rng.uniform(*_SNR_RANGE_DB) / 20)

    # Starting espeak-ng takes longer than a sentence does, so one call reads them all.
    script = _SENTENCE_BREAK.join(f"{entry.text}." for entry in entries)
    session = replace(entries[0], text=script)
    synthesise_utterance(root, (int(rng.integers(1 << 30)), session))
    sentences = _split_at_breaks(read_audio(root / session.path).samples[0])
    if len(sentences) != len(entries):
        raise PyaccentError(
            f"espeak-ng read {len(entries)} sentences as {len(sentences)} for {speaker_dir}. "
            "Install version 1.50 or later."
        )

    nominal_rate = 100 * round(_SAMPLE_RATE_HZ * warp_factor / 100)
    clean = Audio(np.concatenate(sentences)[None], nominal_rate).resample(_SAMPLE_RATE_HZ)
    speech = _apply_channel(clean.samples[0], rng)
    seconds = len(speech) / _SAMPLE_RATE_HZ
    samples = speech + noise_gain * speech.std() * _generate_noise(len(speech), rng)
    samples *= _PEAK_AMPLITUDE / np.abs(samples).max()
    ends = np.cumsum([len(sentence) for sentence in sentences]) * _SAMPLE_RATE_HZ // nominal_rate
    for entry, clip in zip(entries, np.split(samples, ends[:-1]), strict=True):
        soundfile.write(root / entry.path, clip.round().astype(np.int16), _SAMPLE_RATE_HZ)
    return seconds


def _split_at_breaks(samples: Floats) -> list[Floats]:
    """Split `samples` at long silences, keeping `_PADDING_SAMPLES` of silence at each end."""
    loud_indices = np.flatnonzero(np.abs(samples) > _SILENCE_AMPLITUDE)
    break_positions = 1 + np.flatnonzero(np.diff(loud_indices) > _MIN_BREAK_SAMPLES)
    return [
        samples[max(0, indices[0] - _PADDING_SAMPLES) : indices[-1] + _PADDING_SAMPLES]
        for indices in np.split(loud_indices, break_positions)
    ]


def _generate_noise(sample_count: int, rng: np.random.Generator) -> Floats:
    """Return coloured noise of unit variance. Its FFT has a power-of-two size, for speed."""
    seconds = (1 << sample_count.bit_length()) / _SAMPLE_RATE_HZ
    return generate_coloured_noise(seconds, _SAMPLE_RATE_HZ, rng)[:sample_count]


def _apply_channel(samples: Floats, rng: np.random.Generator) -> Floats:
    """Return `samples` through a random microphone response and a random room's reverberation."""
    gains_db = rng.normal(0, _EQUALISER_STDDEV_DB, len(_EQUALISER_KNOTS_HZ))
    reverb_length = round(rng.uniform(*_REVERB_SECONDS_RANGE) * _SAMPLE_RATE_HZ)
    reverb_tail = rng.normal(size=reverb_length) * np.geomspace(1, 1e-3, reverb_length)
    reverb_tail *= rng.uniform(*_REVERB_GAIN_RANGE) / np.linalg.norm(reverb_tail)
    fft_size = 1 << (len(samples) + reverb_length).bit_length()
    frequencies = np.fft.rfftfreq(fft_size, 1 / _SAMPLE_RATE_HZ)
    response = 10 ** (np.interp(frequencies, _EQUALISER_KNOTS_HZ, gains_db) / 20)
    response = response * (1 + np.fft.rfft(reverb_tail, fft_size))
    return np.fft.irfft(np.fft.rfft(samples, fft_size) * response)[: len(samples)]


def synthesise_utterance(root: Path, seed_and_entry: tuple[int, CorpusEntry]) -> float:
    """Synthesise an entry's text to its `path` below `root`, and return the duration in seconds.

    The entry's `speaker` is an espeak-ng variant, and its text may have SSML tags. The seed
    determines the speed, the pitch and a faint noise.
    """
    seed, entry = seed_and_entry
    rng = np.random.default_rng(seed)
    path = root / entry.path
    path.parent.mkdir(exist_ok=True)
    voice = f"{_ESPEAK_VOICES[entry.accent]}+{entry.speaker}"
    words_per_minute = rng.integers(*_WORDS_PER_MINUTE_RANGE)
    pitch = rng.integers(*_PITCH_RANGE)
    options = ["-v", voice, "-s", str(words_per_minute), "-p", str(pitch), "-w", str(path)]
    process = subprocess.run(
        ["espeak-ng", "-m", *options, entry.text.lower()], capture_output=True, text=True
    )
    if process.returncode:
        raise PyaccentError(
            f"espeak-ng failed with the voice {voice}: {process.stderr.strip()} Install version "
            "1.50 or later."
        )
    speech = np.pad(read_audio(path).resample(_SAMPLE_RATE_HZ).samples[0], _PADDING_SAMPLES)
    noisy_speech = _GAIN * speech + rng.normal(0, _NOISE_STDDEV, len(speech))
    soundfile.write(path, noisy_speech.round().astype(np.int16), _SAMPLE_RATE_HZ)
    return len(speech) / _SAMPLE_RATE_HZ
