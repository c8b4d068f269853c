"""local/download_corpus.sh and the free corpora's importers, on generated archives.

A server on the loopback interface stands in for the publishers' hosts, which no test contacts.
"""

import fcntl
import hashlib
import http.server
import io
import os
import shlex
import shutil
import subprocess
import tarfile
import threading
import zipfile
from dataclasses import replace
from pathlib import Path
from types import SimpleNamespace

import pytest

from pyaccent.corpora import archives
from pyaccent.corpora.catalogue import FREE_CORPORA, CorpusArchive
from pyaccent.corpora.registry import read_corpus
from pyaccent.steps import download_corpus
from tests.support import ROOT, write_files

AUDIO = "RIFF"  # importers do not decode audio
VCTK_ARCHIVE = "VCTK-Corpus-0.92.zip"
VCTK_FILES = {
    "speaker-info.txt": "ID  AGE  GENDER  ACCENTS  REGION COMMENTS \n"
    "p225  23  F    English    Southern  England\n"
    "p280  25  F    Unknown  France (mic2 files unavailable)  \n"
    "p315  18  M    American  New  England  (Text and mic2 files unavailable) \n",
    "txt/p225/p225_001.txt": "Please call Stella.\n",
    "txt/p225/p225_002.txt": "This has no audio.\n",
    "txt/p280/p280_001.txt": "Ask her.\n",
    "wav48_silence_trimmed/log.txt": "",
    "wav48_silence_trimmed/p225/p225_001_mic1.flac": AUDIO,
    "wav48_silence_trimmed/p225/p225_001_mic2.flac": AUDIO,
    "wav48_silence_trimmed/p280/p280_001_mic1.flac": AUDIO,
    "wav48_silence_trimmed/p315/p315_001_mic1.flac": AUDIO,
}
SPEECHOCEAN_FILES = {
    "speechocean762/train/text": "000010011\tWE CALL IT BEAR\n",
    "speechocean762/train/utt2spk": "000010011 0001\n",
    "speechocean762/train/spk2gender": "0001 m\n",
    "speechocean762/test/text": "000030012\tMARK IS GOING\n",
    "speechocean762/test/utt2spk": "000030012 0003\n",
    "speechocean762/test/spk2gender": "0003 f\n",
    "speechocean762/WAVE/SPEAKER0001/000010011.WAV": AUDIO,
    "speechocean762/WAVE/SPEAKER0003/000030012.WAV": AUDIO,
}


def pack_zip(files):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        for name, text in files.items():
            archive.writestr(zipfile.ZipInfo(name), text)
    return buffer.getvalue()


def pack_tar(files, symbolic_links=None):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode="w:gz") as archive:
        for name, target in (symbolic_links or {}).items():
            member = tarfile.TarInfo(name)
            member.type, member.linkname = tarfile.SYMTYPE, target
            archive.addfile(member)
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode()))
    return buffer.getvalue()


def generate_archive(name):
    """Return an archive with the layout of the published archive `name`."""
    if name == VCTK_ARCHIVE:
        return pack_zip(VCTK_FILES)
    if name == "speechocean762.tar.gz":
        return pack_tar(SPEECHOCEAN_FILES)
    gender = name.rpartition("_")[2][0]
    if name.startswith("en_ng"):
        file_id = f"ng{gender}_00295_00153749982"
        return pack_zip({"line_index.tsv": f"{file_id}\tYes, it is.\n", f"{file_id}.wav": AUDIO})
    file_id = f"{name[:2]}{gender}_02484_00388339333"
    line = f"EN0001, {file_id}, Yes, it is.\n"
    return pack_zip({"line_index.csv": line, "LICENSE": "", f"{file_id}.wav": AUDIO})


class ArchiveHandler(http.server.BaseHTTPRequestHandler):
    """Serves `server.files`, with the faults that the server's other attributes select."""

    def do_GET(self):
        server = self.server
        start = int(self.headers.get("Range", "bytes=0-").removeprefix("bytes=")[:-1])
        server.requested_offsets.append(start)
        contents = server.files.get(self.path.rpartition("/")[2])
        if server.error_statuses or contents is None:
            self.send_error(server.error_statuses.pop() if server.error_statuses else 404)
            return
        if not server.supports_ranges:
            start = 0
        if start >= len(contents):
            self.send_error(416)
            return
        self.send_response(206 if start else 200)
        if start:
            self.send_header("Content-Range", f"bytes {start}-{len(contents) - 1}/{len(contents)}")
        self.send_header("Content-Length", str(len(contents) - start))
        self.end_headers()
        self.wfile.write(contents[start : server.end_offset][: server.max_response_bytes])

    def log_message(self, *arguments):
        pass


@pytest.fixture
def server(monkeypatch):
    """A loopback server of generated archives. It replaces every host of the catalogue."""
    server = http.server.HTTPServer(("127.0.0.1", 0), ArchiveHandler)
    server.url = f"http://127.0.0.1:{server.server_port}"
    server.files, server.requested_offsets, server.error_statuses = {}, [], []
    server.supports_ranges = True
    server.end_offset = server.max_response_bytes = None

    def publish_corpus(name, pack_archive=generate_archive):
        corpus = FREE_CORPORA[name]
        files = {archive.name: pack_archive(archive.name) for archive in corpus.archives}
        server.files |= files
        records = tuple(
            CorpusArchive(file_name, len(contents), hashlib.sha256(contents).hexdigest())
            for file_name, contents in files.items()
        )
        monkeypatch.setitem(
            FREE_CORPORA, name, replace(corpus, base_url=server.url, archives=records)
        )

    server.publish_corpus = publish_corpus
    for name in list(FREE_CORPORA):
        publish_corpus(name)
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setattr(archives, "_RETRY_DELAYS_SECONDS", (0, 0))
    thread = threading.Thread(target=server.serve_forever, args=(0.01,))
    thread.start()
    yield server
    server.shutdown()
    thread.join()
    server.server_close()


def describe_utterances(data):
    """Return the speaker, accent, gender and transcript of each utterance."""
    accents = data.get_accents()
    texts = data.get_table("text") | data.get_table("partial_text")
    return [
        (speaker, accents.get(key), data.get_table("spk2gender")[speaker], texts.get(key))
        for key, speaker in sorted(data.utt2spk.items())
    ]


OPENSLR83_ACCENTS = "irish midlands-english northern-english scottish southern-english welsh"
EXPECTED_UTTERANCES = {
    "speechocean": [("0001", None, "m", "WE CALL IT BEAR"), ("0003", None, "f", "MARK IS GOING")],
    "openslr70": [(f"ng{gender}_00295", "nigerian", gender, "Yes, it is.") for gender in "fm"],
    "openslr83": [
        (f"{accent[:2]}{gender}_02484", accent, gender, "Yes, it is.")
        for accent in OPENSLR83_ACCENTS.split()
        for gender in ("m" if accent == "irish" else "fm")
    ],
    "vctk": [
        ("p225", "english", "f", "Please call Stella."),
        ("p280", None, "f", "Ask her."),
        ("p315", "north-american", "m", None),
    ],
}


@pytest.mark.parametrize("name", FREE_CORPORA)
def test_a_download_imports_as_its_printed_command_says(cli, server, name):
    output = cli("download-corpus", name, "my corpora").out
    assert "Licence: CC BY" in output and FREE_CORPORA[name].credit in output
    script, _, kind, _, corpus_directory, *_ = shlex.split(output.splitlines()[-1])
    assert script == "./run.sh" and os.listdir("my corpora") == [name]
    sources = [(corpus_directory, kind), (corpus_directory, "auto"), ("my corpora", kind)]
    for source, source_kind in sources:
        data = read_corpus(Path(source), source_kind)
        assert describe_utterances(data) == EXPECTED_UTTERANCES[name]
    server.requested_offsets.clear()
    assert cli("download-corpus", name, "my corpora").out == output
    assert server.requested_offsets == []


def test_the_script_takes_a_mirror_and_checksums(server):
    Path(VCTK_ARCHIVE).write_bytes(server.files[VCTK_ARCHIVE])
    sha256 = FREE_CORPORA["vctk"].archives[0].sha256
    Path("SHA256SUMS").write_text(f"{sha256} *old/{VCTK_ARCHIVE}\n")
    for directory, mirror in (("http", f"{server.url}/vctk/"), ("file", Path.cwd().as_uri())):
        options = ["--mirror", mirror, "--checksums", "SHA256SUMS"]
        subprocess.run([ROOT / "local/download_corpus.sh", *options, "vctk", directory], check=True)
        assert (
            describe_utterances(read_corpus(Path(directory, "vctk"))) == EXPECTED_UTTERANCES["vctk"]
        )


def test_closed_connections_and_server_errors_are_retried_from_the_last_byte(cli, server):
    server.max_response_bytes = 300
    server.error_statuses = [503, 429]
    cli("download-corpus", "vctk", "out")
    assert server.requested_offsets == [0, 0, *range(0, len(server.files[VCTK_ARCHIVE]), 300)]


@pytest.mark.parametrize("supports_ranges", [True, False])
def test_a_failed_download_leaves_no_corpus_and_resumes(cli, server, supports_ranges):
    server.end_offset, server.supports_ranges = 500, supports_ranges
    assert "Rerun the command to resume" in cli("download-corpus", "vctk", "out", status=1).err
    assert not Path("out/vctk").exists()
    server.end_offset = None
    server.requested_offsets.clear()
    cli("download-corpus", "vctk", "out")
    assert server.requested_offsets == [500]


def test_the_fallback_url_is_tried_unless_a_mirror_is_given(cli, server, monkeypatch):
    corpus = FREE_CORPORA["vctk"]
    archive = replace(corpus.archives[0], fallback_url=f"{server.url}/content")
    monkeypatch.setitem(FREE_CORPORA, "vctk", replace(corpus, archives=(archive,)))
    server.files["content"] = server.files.pop(VCTK_ARCHIVE)
    assert "404" in cli("download-corpus", f"--mirror={server.url}", "vctk", "out", status=1).err
    assert f"Trying {server.url}/content" in cli("download-corpus", "vctk", "out").err


def test_a_wrong_checksum_deletes_the_download(cli, server):
    contents = server.files[VCTK_ARCHIVE]
    server.files[VCTK_ARCHIVE] = contents.replace(b"Stella", b"Bertha")
    assert "has the SHA-256" in cli("download-corpus", "vctk", "out", status=1).err
    assert os.listdir("out") == ["vctk.download"] and os.listdir("out/vctk.download") == [".lock"]
    server.files[VCTK_ARCHIVE] = contents
    cli("download-corpus", "vctk", "out")


def test_a_login_page_or_a_missing_file_keeps_the_partial_download(cli, server):
    write_files("out/vctk.download", **{VCTK_ARCHIVE: "PK"})
    server.supports_ranges = False
    server.files[VCTK_ARCHIVE] = b"<html>Log in</html>"
    assert "has 19 bytes" in cli("download-corpus", "vctk", "out", status=1).err
    del server.files[VCTK_ARCHIVE]
    assert "HTTP Error 404" in cli("download-corpus", "vctk", "out", status=1).err
    assert len(server.requested_offsets) == 2
    assert Path("out/vctk.download", VCTK_ARCHIVE).read_text() == "PK"


def test_interrupted_unpacking_leaves_no_corpus_and_needs_no_new_download(cli, server, monkeypatch):
    def unpack_first_archive(path, output_directory):
        if path.name != "en_ng_female.zip":
            assert not Path("out/openslr70").exists()
            assert (
                "no line_index"
                in cli("prepare-corpus", "--corpus=openslr70", "out", "data", status=1).err
            )
            raise KeyboardInterrupt
        archives.unpack_archive(path, output_directory)

    with monkeypatch.context() as patch:
        patch.setattr(download_corpus, "unpack_archive", unpack_first_archive)
        cli("download-corpus", "openslr70", "out", status=130)
    write_files("out/openslr70.download/.unpacking/openslr70", stale="as after SIGKILL")
    cli("download-corpus", "openslr70", "out")
    assert server.requested_offsets == [0, 0]
    assert sorted(os.listdir("out/openslr70")) == ["download.json", "en_ng_female", "en_ng_male"]


@pytest.mark.parametrize(("name", "pack_files"), [("vctk", pack_zip), ("speechocean", pack_tar)])
@pytest.mark.parametrize("is_absolute", [False, True])
def test_a_member_outside_the_directory_is_an_error(cli, server, name, pack_files, is_absolute):
    member_name = os.path.abspath("escaped") if is_absolute else "a/../../../escaped"
    server.publish_corpus(name, lambda _: pack_files({member_name: "text"}))
    assert "outside its directory" in cli("download-corpus", name, "out", status=1).err
    assert not Path("out", name).exists() and not list(Path().rglob("escaped"))


def test_a_symbolic_link_is_not_restored(cli, server):
    Path("other").mkdir()
    files = SPEECHOCEAN_FILES | {"speechocean762/link/escaped": "text"}
    links = {"speechocean762/link": os.path.abspath("other")}
    server.publish_corpus("speechocean", lambda _: pack_tar(files, links))
    assert "not a regular file" in cli("download-corpus", "openslr101", "out").err
    assert os.listdir("other") == []


@pytest.mark.parametrize(
    ("contents", "message"),
    [(b"not a zip file", "cannot unpack"), (pack_zip({"README": ""}), "speaker-info.txt")],
    ids=["damaged", "other layout"],
)
def test_an_archive_that_does_not_import_leaves_no_corpus(cli, server, contents, message):
    server.publish_corpus("vctk", lambda _: contents)
    assert message in cli("download-corpus", "vctk", "out", status=1).err
    assert not Path("out/vctk").exists()


def test_refusals_come_before_any_request(cli, server, monkeypatch):
    def get_error(*arguments, status=1):
        return cli("download-corpus", *arguments, status=status).err

    assert "openslr83" in get_error("timit", "out", status=2)
    assert "expected a percent-encoded URL" in get_error("--mirror=copies", "vctk", "out", status=2)
    write_files(".", md5=f"{'0' * 32}  {VCTK_ARCHIVE}\n", other=f"{'0' * 64}  other.zip\n")
    assert "md5:1: expected a SHA-256" in get_error("--checksums=md5", "vctk", "out")
    assert "lists no archive" in get_error("--checksums=other", "vctk", "out")
    write_files("mine/vctk", notes="")
    assert "is not a finished download" in get_error("vctk", "mine")
    with open(write_files("locked/vctk.download") / ".lock", "w") as lock_file:
        fcntl.flock(lock_file, fcntl.LOCK_EX)
        assert "another run" in get_error("vctk", "locked")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=0))
    assert "0.0 GB free" in get_error("vctk", "out")
    assert server.requested_offsets == []


def test_vctk_0_80_has_other_ids_and_directories():
    write_files(
        "vctk", **{"speaker-info.txt": "ID AGE GENDER ACCENTS REGION\n238 22 F NorthernIrish"}
    )
    write_files("vctk/wav48/p238", **{"p238_001.wav": AUDIO, "p238_001.raw": AUDIO})
    write_files("vctk/txt/p238", **{"p238_001.txt": "Ask her."})
    expected = [("p238", "northern-irish", "f", "Ask her.")]
    assert describe_utterances(read_corpus(Path("vctk"))) == expected


def test_openslr_archives_that_were_unpacked_into_one_directory(cli):
    lines = ["EN0001, wef_1_1, One.\n", "EN0002, wem_1_1, Two.\n", "EN0003, sof_1_1, Three.\n"]
    indexes = {"line_index.csv": lines[0], "line_index_all.csv": "".join(lines)}
    write_files("slr", **indexes, **{f"{stem}_1_1.wav": AUDIO for stem in ("wef", "wem", "irm")})
    messages = cli("prepare-corpus", "slr", "out").err
    assert "no audio file: sof_1_1" in messages and "no line in an index: irm_1_1" in messages
    assert "2 utterances, 2 speakers" in messages
    error = cli("prepare-corpus", "--corpus=openslr70", "slr", "out", status=1).err
    assert "line_index.csv:1: expected a file id" in error


def test_a_third_field_in_a_line_index_is_reported_unless_it_is_empty(caplog):
    index = "ngf_1_1\t\tOne.\nngm_1_1\tTwo.\tchecked\n"
    write_files("slr", **{"line_index.tsv": index, "ngf_1_1.wav": AUDIO, "ngm_1_1.wav": AUDIO})
    assert read_corpus(Path("slr")).get_table("text")["ngf_1-ngf_1_1"] == "One."
    assert "as the transcript: slr/line_index.tsv:2." in caplog.text
