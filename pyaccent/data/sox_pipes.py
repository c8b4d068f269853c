"""sox commands for wav.scp, because Kaldi's programs read only 16-bit PCM WAV."""

from __future__ import annotations

import shlex
import shutil
import subprocess
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from pyaccent.data.directory import DataDir
from pyaccent.errors import PyaccentError
from pyaccent.io.streams import is_plain_path

_SOX_PACKAGES = "on Debian: sox libsox-fmt-all"
# No automatic dither, which is random; only errors on stderr; and no wildcards in the file name.
_SOX_COMMAND = ("sox", "-D", "-V1", "--no-glob")
_OUTPUT_ARGUMENTS = ("-t", "wav", "-e", "signed-integer", "-b", "16")


def add_sox_pipes(data: DataDir, sample_rate: int = 0) -> DataDir:
    """Return `data` with a sox command for each file of wav.scp that Kaldi cannot read as it is.

    If `sample_rate` is not 0, the commands resample to it. Existing commands are unchanged.
    """
    if not shutil.which("sox"):
        raise PyaccentError(f"--sox-pipes needs sox. Install it ({_SOX_PACKAGES}).")
    rate_arguments = ["-r", str(sample_rate)] if sample_rate else []
    wav_scp = dict(data.get_table("wav.scp"))
    readable_suffixes = set()
    for recording, path in wav_scp.items():
        if not is_plain_path(path) or _is_kaldi_wave(path, sample_rate):
            continue
        input_path = f"./{path}" if path.startswith(("-", "|")) else path
        suffix = Path(path).suffix.lower()
        if suffix not in readable_suffixes:
            _require_sox_reads(input_path)
            readable_suffixes.add(suffix)
        command = [*_SOX_COMMAND, input_path, *_OUTPUT_ARGUMENTS, *rate_arguments, "-"]
        wav_scp[recording] = f"{shlex.join(command)} |"
    return replace(data, tables=data.tables | {"wav.scp": wav_scp}) if wav_scp else data


def _is_kaldi_wave(path: str, sample_rate: int) -> bool:
    """Return whether `path` is 16-bit PCM WAV, at `sample_rate` unless that is 0."""
    if Path(path).suffix.lower() != ".wav":
        return False
    import soundfile

    with suppress(soundfile.SoundFileError):
        info = soundfile.info(path)
        is_pcm16_wave = (info.format, info.subtype) == ("WAV", "PCM_16")
        return is_pcm16_wave and sample_rate in (0, info.samplerate)
    return False


def _require_sox_reads(path: str) -> None:
    """Raise unless sox decodes the start of `path`. Its formats depend on how it was installed."""
    process = subprocess.run(
        [*_SOX_COMMAND, path, "-n", "trim", "0", "0.01"],
        stdin=subprocess.DEVNULL,
        capture_output=True,
        errors="replace",
    )
    if process.returncode:
        raise PyaccentError(
            f"sox cannot read {path}: {process.stderr.strip()}\nInstall its handler for the format "
            f"({_SOX_PACKAGES}), or convert the files, or import them without --sox-pipes."
        )
