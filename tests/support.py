"""Synthetic speech, small input files, and comparisons that tests of several packages use."""

import hashlib
import os
import resource
from pathlib import Path

import kaldi_native_io
import numpy as np
import pytest
import soundfile

from pyaccent.gmm.model import DiagGmm
from pyaccent.io.records import read_record
from pyaccent.io.tables import read_table, write_table
from pyaccent.lattice.model import Lattice
from pyaccent.log import logger

ROOT = Path(__file__).resolve().parent.parent

# Lattices of synthetic speech contain competing words only at an acoustic scale this low.
LOW_ACOUSTIC_SCALE_OPTION = "--acoustic-scale=0.005"

# The three vowels of each synthetic accent, as (F1, F2) in Hz.
ACCENTS = {
    "east": [(300, 2300), (700, 1200), (450, 900)],
    "north": [(350, 1500), (600, 1900), (750, 1000)],
    "south west": [(280, 800), (520, 2500), (640, 1600)],
}


def skip_or_fail(reason):
    """Skip a test that lacks an external tool, or fail it if PYACCENT_REQUIRE_ORACLES is set."""
    if os.environ.get("PYACCENT_REQUIRE_ORACLES"):
        pytest.fail(reason)
    pytest.skip(reason)


def run_pyaccent(*arguments):
    """Run a pyaccent command in this process, for fixtures whose scope is wider than `cli`'s."""
    from pyaccent.cli.main import run_command

    assert run_command([str(argument) for argument in arguments]) == 0
    logger.handlers.clear()


def synthesise_speech(seed=0, accent="east", seconds=2.0, rate=8000):
    """Return int16 samples of two-formant vowels of `accent`, separated by pauses.

    `seed` determines the speaker's pitch and formant scale, and the sequence of vowels.
    """
    rng = np.random.default_rng(seed)
    pitch_hz = rng.uniform(90, 220)
    formant_scale = rng.uniform(0.96, 1.04)
    harmonics = np.arange(pitch_hz, 0.47 * rate, pitch_hz)
    sample_count = int(seconds * rate)
    segments = []
    while sum(map(len, segments)) < sample_count:
        times = np.arange(int(rng.uniform(0.12, 0.25) * rate)) / rate
        formants = formant_scale * np.array(ACCENTS[accent][rng.integers(3)])
        gains = (1 / (1 + ((harmonics[:, None] - formants) / 90) ** 2)).sum(axis=1)
        vowel = gains @ np.sin(2 * np.pi * np.outer(harmonics, times) + harmonics[:, None])
        pause = np.zeros(int(rng.uniform(0, 0.15) * rate))
        segments += [3000 * vowel * np.hanning(len(times)), pause]
    noise = rng.normal(0, 20, sample_count)
    return (np.concatenate(segments)[:sample_count] + noise).astype(np.int16)


def write_wav(path, samples=None, rate=8000, **options):
    """Write `samples` (default: synthetic speech) with soundfile's `options`; return the path."""
    path = Path(path)
    path.parent.mkdir(parents=True, exist_ok=True)
    if samples is None:
        samples = synthesise_speech(rate=rate)
    soundfile.write(path, samples, rate, **options)
    return path


def write_corpus(root, speakers=7, takes=2, seed=0):
    """Write ACCENT/SPEAKER/TAKE.wav of 3 s each, with `speakers` per accent; return `root`."""
    for accent_index, accent in enumerate(ACCENTS):
        for speaker_index in range(speakers):
            speaker = f"{accent[0]}{seed}{speaker_index}"
            samples = synthesise_speech([seed, accent_index, speaker_index], accent, 3.0 * takes)
            for take, clip in enumerate(np.split(samples, takes)):
                write_wav(Path(root, accent, speaker, f"{take}.wav"), clip)
    return Path(root)


def write_files(directory, /, **files):
    """Write one text file for each keyword, where `wav_scp` means wav.scp; return `directory`."""
    Path(directory).mkdir(parents=True, exist_ok=True)
    for name, text in files.items():
        Path(directory, name.replace("_scp", ".scp")).write_bytes(text.encode())
    return Path(directory)


def hash_output_files(directory):
    """Return the SHA-256 of each file under `directory`, by relative path.

    Logs are excluded, and so are step records, which identify large files by file system metadata.
    """
    excluded_names = {"log", "step.json", ".finished", ".state"}
    return {
        str(path.relative_to(directory)): hashlib.sha256(path.read_bytes()).hexdigest()
        for path in directory.rglob("*")
        if path.is_file() and excluded_names.isdisjoint(path.parts)
    }


def save_table(wspecifier, records):
    with write_table(wspecifier) as write:
        for key, value in records.items():
            write(key, value)


def load_table(rspecifier):
    return dict(read_table(rspecifier, read_record))


def load_with_kaldi_reader(rspecifier, reader=kaldi_native_io.SequentialFloatMatrixReader):
    """Read a table with Kaldi's own C++ reader."""
    with reader(rspecifier) as table:
        return {key: np.array(value) for key, value in table}


def assert_same_tables(actual, expected, atol=0.0, rtol=0.0):
    """Assert that two non-empty tables have the same keys in order, shapes and values."""
    assert list(actual) == list(expected) != []
    for key in actual:
        assert np.shape(actual[key]) == np.shape(expected[key])
        np.testing.assert_allclose(actual[key], expected[key], rtol, atol, err_msg=key)


def make_random_gmm(rng, order=8, dim=5) -> DiagGmm:
    weights = rng.dirichlet([5] * order)
    means = rng.normal(0, 1.5, (order, dim))
    variances = rng.uniform(0.3, 2, (order, dim))
    return DiagGmm(weights, means, variances)


def sample_gmm_frames(gmm: DiagGmm, frame_count, rng):
    """Return (frame_count, dim) frames drawn from `gmm`."""
    components = rng.choice(gmm.num_gaussians, frame_count, p=gmm.weights)
    deviations = np.sqrt(gmm.variances[components])
    return rng.normal(gmm.means[components], deviations).astype(np.float32)


def limit_address_space(extra_bytes):
    """Limit this process's address space to its current size plus `extra_bytes` (Linux only)."""
    statm_path = Path("/proc/self/statm")
    if statm_path.exists():
        page_count = int(statm_path.read_text().split()[0])
        max_bytes = page_count * resource.getpagesize() + extra_bytes
        resource.setrlimit(resource.RLIMIT_AS, (max_bytes, max_bytes))


def get_kaldi_search_path():
    """Return PATH, preceded by the directories that may hold Kaldi's programs."""
    directories = [os.environ.get("KALDI_BIN", ""), str(ROOT / ".kaldi/bin"), os.environ["PATH"]]
    return os.pathsep.join(filter(None, directories))


def enumerate_lattice_paths(lattice: Lattice):
    """Return every complete path of `lattice`, as an array of arc indices."""
    paths_by_state = [[] for _ in range(lattice.num_states)]
    paths_by_state[0].append([])
    for arc, (source, target) in enumerate(zip(lattice.source, lattice.target, strict=True)):
        paths_by_state[target] += [[*path, arc] for path in paths_by_state[source]]
    return [np.array(path, int) for path in paths_by_state[-1]]


def compute_sentence_costs(lattice: Lattice, acoustic_scale):
    """Return the minimum path cost of each sequence of word ids in `lattice`."""
    costs_by_state = [{} for _ in range(lattice.num_states)]
    costs_by_state[0][()] = 0.0
    columns = (
        lattice.source,
        lattice.target,
        lattice.word,
        lattice.compute_arc_costs(acoustic_scale),
    )
    arcs = zip(*(column.tolist() for column in columns), strict=True)
    for source, target, word, arc_cost in arcs:
        target_costs = costs_by_state[target]
        for prefix, prefix_cost in costs_by_state[source].items():
            words = (*prefix, word) if word else prefix
            target_costs[words] = min(target_costs.get(words, np.inf), prefix_cost + arc_cost)
    return costs_by_state[-1]


def write_transcript(directory, show, kind, turns):
    """Write `turns` of (speaker, gender, start, end, words) as the transcript of `show`.

    `kind` is "1996" or "1997" (Hub4's SGML of that year), "utf" or "stm".
    """
    turn = '<turn speaker="{0}" spkrtype={1} startTime={2} endTime={3}>\n{4}\n</turn>\n'
    suffix, header, template = {
        "1996": (
            "sgml",
            f'<Episode Filename="{show}.sph">\n<Section S_time=0 E_time=9999 Type=Story>\n',
            "<Segment S_time={2} E_time={3} Speaker={0} Mode=Planned>\n"
            "<Sync Time={2}>\n{4}\n</Segment>\n",
        ),
        "1997": ("sgml", f"<episode filename={show}>\n<section type=report>\n", turn),
        "utf": ("utf", f'<utf audio_filename="{show}.sph">\n<bn_episode_trans>\n', turn),
        "stm": ("stm", "", show + " 1 {0} {2} {3} <o,f0,{1}> {4}\n"),
    }[kind]
    gender_names = {"f": "female", "m": "male"}
    body = "".join(
        template.format(speaker, gender_names[gender], start, end, words)
        for speaker, gender, start, end, words in turns
    )
    encoding = "utf-8" if kind == "stm" else "latin-1"
    directory.mkdir(parents=True, exist_ok=True)
    (directory / f"{show}.{suffix}").write_text(header + body, encoding)
