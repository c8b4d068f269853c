"""Download, verify and unpack a free corpus."""

from __future__ import annotations

import re
import shlex
import shutil
from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

from pyaccent.corpora.archives import download_archive, unpack_archive
from pyaccent.corpora.catalogue import DOWNLOAD_RECORD, FREE_CORPORA, CorpusArchive, FreeCorpus
from pyaccent.corpora.registry import read_corpus
from pyaccent.errors import PyaccentError, UsageError
from pyaccent.io.atomic import fsync_file, try_lock_file
from pyaccent.io.streams import open_file
from pyaccent.io.text import iter_keyed_lines, write_json
from pyaccent.log import logger

_ALIASES = {"openslr101": "speechocean"}
_BYTES_PER_GB = 1e9

if TYPE_CHECKING:
    CorpusName = str
else:  # the command-line parser takes an argument's choices from its Literal type
    CorpusName = Literal[(*FREE_CORPORA, *_ALIASES)]


def download_corpus(
    name: Annotated[CorpusName, "the corpus"],
    directory: Annotated[Path, "the directory in which to create the corpus's own, <name>"],
    *,
    mirror: Annotated[str, "URL of another directory with the archives: http, https or file"] = "",
    checksums: Annotated[
        Path | None, "output of sha256sum for archives that differ from the published ones"
    ] = None,
) -> None:
    """Download a free corpus, verify its checksums, and unpack it as <directory>/<name>.

    That directory appears only when it is complete, and the archives are then deleted. After an
    interruption, the same command resumes. Prints the licence, the credit and the run.sh command.
    """
    name = _ALIASES.get(name, name)
    corpus = FREE_CORPORA[name]
    if mirror:
        if not re.fullmatch(r"(https?://[\w[]|file:///)[!-~]*", mirror, re.ASCII):
            raise UsageError(
                f"--mirror is '{mirror}'; expected a percent-encoded URL that starts with http://, "
                "https:// or file:///."
            )
        archives = tuple(replace(archive, fallback_url="") for archive in corpus.archives)
        corpus = replace(corpus, base_url=mirror.removesuffix("/"), archives=archives)
    if checksums:
        corpus = replace(corpus, archives=_apply_checksums(corpus, checksums))
    print(f"{corpus.title}\nLicence: {corpus.licence}\nCredit: {corpus.credit}", flush=True)

    corpus_directory = directory / name
    if (corpus_directory / DOWNLOAD_RECORD).is_file():
        logger.info("%s is complete already.", corpus_directory)
    elif corpus_directory.exists():
        raise PyaccentError(
            f"{corpus_directory} exists and is not a finished download. Move it away, or name "
            "another directory."
        )
    else:
        _install_corpus(name, corpus, corpus_directory)
    arguments = ["--corpus", name, "--corpus-dir", str(corpus_directory.absolute())]
    print(shlex.join(["./run.sh", *arguments, "--work-dir", f"work/{name}"]))


def _apply_checksums(corpus: FreeCorpus, path: Path) -> tuple[CorpusArchive, ...]:
    """Return the archives of `corpus`, with the checksums that the sha256sum file `path` lists."""
    archives = {archive.name: archive for archive in corpus.archives}
    with open_file(path) as stream:
        for location, sha256, file_name in iter_keyed_lines(stream, path):
            if not (re.fullmatch("[0-9a-fA-F]{64}", sha256) and file_name):
                raise PyaccentError(
                    f"{location}: expected a SHA-256 of 64 hexadecimal digits, and a file name. "
                    "Write the file with sha256sum."
                )
            archive_name = Path(file_name.removeprefix("*")).name  # * marks binary mode
            if archive := archives.get(archive_name):
                archives[archive_name] = replace(archive, size_bytes=None, sha256=sha256.lower())
    if tuple(archives.values()) == corpus.archives:
        raise PyaccentError(
            f"{path} lists no archive of this corpus, such as {corpus.archives[0].name}. Check "
            "--checksums."
        )
    return tuple(archives.values())


def _install_corpus(name: str, corpus: FreeCorpus, corpus_directory: Path) -> None:
    """Download and unpack `corpus` beside `corpus_directory`, and rename it to that at the end."""
    download_directory = corpus_directory.with_name(f"{name}.download")
    # Importers skip hidden directories, so none of them can find a partly unpacked corpus.
    staging_directory = download_directory / ".unpacking"
    download_directory.mkdir(parents=True, exist_ok=True)
    with open(download_directory / ".lock", "a") as lock_file:
        if not try_lock_file(lock_file.fileno()):
            raise PyaccentError(f"another run is writing {download_directory}. Wait for it to end.")
        shutil.rmtree(staging_directory, ignore_errors=True)
        _require_free_space(corpus, download_directory)
        for archive in corpus.archives:
            url = f"{corpus.base_url}/{archive.name}"
            download_archive(url, archive, download_directory / archive.name)
        try:
            _unpack_corpus(name, corpus, download_directory, staging_directory)
            (staging_directory / name).rename(corpus_directory)
        finally:
            shutil.rmtree(staging_directory, ignore_errors=True)
        for archive in corpus.archives:
            (download_directory / archive.name).unlink()
    shutil.rmtree(download_directory)


def _require_free_space(corpus: FreeCorpus, download_directory: Path) -> None:
    """Raise PyaccentError unless the archives fit, and as many bytes again for their contents."""
    downloaded_bytes = sum(path.stat().st_size for path in download_directory.iterdir())
    archive_bytes = sum(archive.size_bytes or 0 for archive in corpus.archives)
    required_bytes = 2 * archive_bytes - downloaded_bytes
    free_bytes = shutil.disk_usage(download_directory).free
    if free_bytes < required_bytes:
        raise PyaccentError(
            f"{download_directory.parent} has {free_bytes / _BYTES_PER_GB:.1f} GB free, and this "
            f"corpus needs at least {required_bytes / _BYTES_PER_GB:.1f} GB. Free some space, or "
            "name another directory."
        )


def _unpack_corpus(
    name: str, corpus: FreeCorpus, download_directory: Path, staging_directory: Path
) -> None:
    """Unpack `corpus` as `staging_directory`/`name`, check that it imports, and sync it to disk."""
    root = staging_directory / name
    for archive in corpus.archives:
        logger.info("Unpacking %s", archive.name)
        archive_path = download_directory / archive.name
        if corpus.top_directory:
            unpack_archive(archive_path, staging_directory)
            (staging_directory / corpus.top_directory).rename(root)
        elif len(corpus.archives) > 1:  # each has a line index of the same name
            unpack_archive(archive_path, root / archive_path.stem)
        else:
            unpack_archive(archive_path, root)
    data = read_corpus(root, name)
    logger.info("%d utterances, %d speakers.", len(data.utt2spk), len(set(data.utt2spk.values())))
    record = {
        "title": corpus.title,
        "licence": corpus.licence,
        "credit": corpus.credit,
        "sha256": {archive.name: archive.sha256 for archive in corpus.archives},
    }
    write_json(root / DOWNLOAD_RECORD, record)
    for path in filter(Path.is_file, root.rglob("*")):
        fsync_file(path)
