"""Downloads from a mock Hugging Face hub on the loopback interface."""

import hashlib
import json
import os
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import numpy as np
import pytest
from safetensors import safe_open
from safetensors.numpy import load_file, save_file

from pyaccent.errors import PyaccentError
from pyaccent.neural.checkpoint import Checkpoint
from pyaccent.neural.encoder import Encoder, compile_encoder
from tests.neural.checkpoints import copy_tiny_whisper, shard_weights, update_json

REPO_ID = "mock/whisper"
COMMIT = "c" * 40
# The hub client reads its settings on import, and sleeps between its retries.
PROGRAM = """
import sys, time
time.sleep = lambda seconds: None
from pyaccent.cli.main import run_command
sys.exit(run_command(sys.argv[1:]))
"""
# Encodes samples.npy with the encoder in pinned/. Small requests make the download take several.
PINNED_ENCODER_PROGRAM = """
import pathlib, sys, numpy
from pyaccent import errors, log
from pyaccent.neural import encoder, pinned_encoder
pinned_encoder._MAX_REQUEST_BYTES = 20_000
log.log_to_terminal()
try:
    numpy.save("states", encoder.Encoder(pathlib.Path("pinned"))(numpy.load("samples.npy")))
except errors.PyaccentError as error:
    sys.exit(str(error))
"""


class HubHandler(BaseHTTPRequestHandler):
    """Serves `server.directory`. `server.failure` selects a way to fail."""

    def log_message(self, *arguments):
        pass

    def do_CONNECT(self):
        self.send_error(407)

    def do_GET(self):
        self.server.request_count += 1
        files = {path.name: path.read_bytes() for path in self.server.directory.iterdir()}
        filename = self.path.rpartition("/")[2]
        if self.server.failure == "disconnect":
            return
        if self.server.failure == "forbidden":
            self.send_body(b"", 403, {"X-Error-Message": "Storage quota exceeded"})
        elif "/tree/" in self.path:
            tree = [
                {"type": "file", "path": name, "size": len(body), "oid": hash_body(body)}
                for name, body in files.items()
            ]
            self.send_body(json.dumps(tree).encode())
        elif self.path.startswith("/api/"):
            siblings = [{"rfilename": name} for name in files]
            info = {"id": REPO_ID, "sha": COMMIT, "siblings": siblings}
            self.send_body(json.dumps(info).encode())
        elif filename in files and "Range" in self.headers and self.server.failure != "no ranges":
            self.send_range(files[filename])
        elif filename in files:
            self.send_body(files[filename])
        else:
            self.send_body(b"", 404, {"X-Error-Code": "EntryNotFound"})

    do_HEAD = do_GET

    def send_range(self, content):
        start, last = map(int, self.headers["Range"].removeprefix("bytes=").split("-"))
        body = content[start : last + 1]
        if self.server.range_byte_count + len(body) > self.server.max_range_bytes:
            self.send_body(b"", 403, {"X-Error-Message": "Bandwidth quota exceeded"})
            return
        self.server.range_byte_count += len(body)
        self.send_body(body, 206, {"Content-Range": f"bytes {start}-{last}/{len(content)}"})

    def send_body(self, body, status=200, headers=None):
        self.send_response(status)
        common = {"X-Repo-Commit": COMMIT, "ETag": hash_body(body), "Content-Length": len(body)}
        for name, value in (common | (headers or {})).items():
            self.send_header(name, str(value))
        self.end_headers()
        is_truncated = self.server.failure == "truncate" and self.path.endswith(".safetensors")
        if self.command == "GET" and not is_truncated:
            self.wfile.write(body)


def hash_body(body):
    return hashlib.sha1(body).hexdigest()


@pytest.fixture
def hub():
    with ThreadingHTTPServer(("127.0.0.1", 0), HubHandler) as server:
        server.directory = copy_tiny_whisper("repository").absolute()
        server.failure = None
        server.request_count = 0
        server.range_byte_count = 0
        server.max_range_bytes = float("inf")
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield server
        server.shutdown()


def run_command(hub, command, status=0, use_proxy=False):
    """Run a pyaccent command on REPO_ID with a private cache, and return its stderr."""
    return run_program(hub, [PROGRAM, command, REPO_ID, command], status, use_proxy)


def run_program(hub, arguments, status=0, use_proxy=False):
    """Run `python -c` with `arguments`, against `hub` and private caches. Return its stderr."""
    address = f"127.0.0.1:{hub.server_port}"
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith("HF_") and not name.lower().endswith("_proxy")
    }
    environment |= {"HF_HOME": str(Path("cache").absolute()), "HF_ENDPOINT": f"http://{address}"}
    environment["XDG_CACHE_HOME"] = str(Path("user_cache").absolute())
    if use_proxy:
        environment |= {"HF_ENDPOINT": f"https://{address}", "HTTPS_PROXY": f"http://{address}"}
    command = [sys.executable, "-c", *arguments]
    result = subprocess.run(command, env=environment, capture_output=True, text=True)
    assert "Traceback" not in result.stderr
    assert result.returncode == status, result.stderr
    return result.stderr


@pytest.mark.parametrize(
    ("failure", "reason"),
    [
        ("forbidden", "Storage quota exceeded"),
        ("disconnect", "disconnected"),
        ("truncate", "peer closed connection"),
        ("proxy", "407"),
    ],
)
def test_a_failed_download_gives_the_reason(hub, failure, reason):
    hub.failure = failure
    stderr = run_command(hub, "prepare-encoder", status=1, use_proxy=failure == "proxy")
    assert reason in stderr.partition("cannot be downloaded")[2]
    assert not Path("prepare-encoder/model.safetensors").exists()


def test_shards_are_downloaded_once(hub):
    shard_weights(hub.directory)
    (hub.directory / "generation_config.json").unlink()
    run_command(hub, "prepare-encoder")
    hub.request_count = 0
    run_command(hub, "prepare-decoder")
    assert hub.request_count == 0
    assert Path("prepare-decoder/model.safetensors").exists()


def test_a_cache_without_the_tokenizer_is_completed_when_the_decoder_needs_it(hub):
    run_command(hub, "prepare-encoder")
    (cached_tokenizer,) = Path("cache").glob("hub/*/snapshots/*/tokenizer.json")
    cached_tokenizer.resolve().unlink()
    cached_tokenizer.unlink()
    for tree_listing in Path("cache").glob("hub/*/trees/*"):  # transformers does not write one
        tree_listing.unlink()
    hub.request_count = 0
    run_command(hub, "prepare-encoder")
    assert hub.request_count == 0
    run_command(hub, "prepare-decoder")
    assert "<|notimestamps|>" in Path("prepare-decoder/tokenizer.json").read_text()


@pytest.fixture
def pinned_byte_count(hub):
    """Pin the first of two layers of the hub's model in pinned/, and return its tensors' size."""
    weights_path = hub.directory / "model.safetensors"
    tensors = load_file(weights_path)
    expected_names = {name for name in tensors if name.startswith("encoder.")}
    for name in expected_names:
        if ".layers.0." in name:
            tensors[name.replace(".layers.0.", ".layers.1.")] = tensors[name].copy()
    save_file(tensors, weights_path)
    names = [name for name in safe_open(weights_path, "np").offset_keys() if name in expected_names]
    content = b"".join(tensors[name].tobytes() for name in names)
    metadata = {
        "name": REPO_ID,
        "layers": [1],
        "revision": COMMIT,
        "sha256": hashlib.sha256(content).hexdigest(),
    }
    Path("pinned").mkdir()
    Path("pinned/encoder.json").write_text(json.dumps(metadata))
    np.save("samples", np.random.default_rng(0).normal(0, 0.1, 6400).astype(np.float32))
    return len(content)


def assert_states_match_the_whole_checkpoint(hub):
    expected = compile_encoder(Checkpoint(hub.directory), [1])(np.load("samples.npy"))
    np.testing.assert_array_equal(np.load("states.npy"), expected)


def test_a_pinned_encoder_downloads_only_its_layers_resumes_and_then_needs_no_network(
    hub, pinned_byte_count
):
    header_length = int.from_bytes((hub.directory / "model.safetensors").read_bytes()[:8], "little")
    hub.max_range_bytes = pinned_byte_count // 2
    assert "Bandwidth quota exceeded" in run_program(hub, [PINNED_ENCODER_PROGRAM], status=1)
    hub.max_range_bytes = float("inf")
    assert f"1 encoder layers of {REPO_ID}" in run_program(hub, [PINNED_ENCODER_PROGRAM])
    # Each of the two runs reads the header once, and its 8-byte length twice.
    assert hub.range_byte_count == pinned_byte_count + 2 * (header_length + 16)
    hub.request_count = 0
    assert run_program(hub, [PINNED_ENCODER_PROGRAM]) == ""
    assert hub.request_count == 0
    assert_states_match_the_whole_checkpoint(hub)


def test_encoders_with_one_layer_count_share_a_download():
    pin = {"name": REPO_ID, "revision": COMMIT, "sha256": "0" * 64}
    directories = set()
    for layer_keys in ({"layers": [5, 6]}, {"layers": [3], "layer_count": 6}):
        Path("encoder.json").write_text(json.dumps(pin | layer_keys))
        directories.add(Encoder(Path()).pinned.cache_directory)
    assert len(directories) == 1


def test_without_range_requests_a_pinned_encoder_is_downloaded_whole_and_verified(
    hub, pinned_byte_count
):
    hub.failure = "no ranges"
    metadata_path = Path("pinned/encoder.json")
    sha256 = json.loads(metadata_path.read_text())["sha256"]
    update_json(metadata_path, sha256="0" * 64)
    stderr = run_program(hub, [PINNED_ENCODER_PROGRAM], status=1)
    assert "does not support range requests" in stderr
    assert f"have the SHA-256 {sha256}" in stderr
    update_json(metadata_path, sha256=sha256)
    hub.request_count = 0
    run_program(hub, [PINNED_ENCODER_PROGRAM])
    assert hub.request_count == 0
    assert_states_match_the_whole_checkpoint(hub)


@pytest.mark.parametrize("changes", [{"revision": "main"}, {"name": "whisper"}, {"sha256": None}])
def test_a_pinned_encoder_needs_a_hub_id_a_commit_and_a_checksum(changes):
    path = Path("encoder.json")
    path.write_text(
        json.dumps({"name": REPO_ID, "layers": [1], "revision": COMMIT, "sha256": "0" * 64})
    )
    update_json(path, **changes)
    with pytest.raises(PyaccentError, match="encoder.json is damaged"):
        Encoder(Path())
