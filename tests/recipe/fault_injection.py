"""Inject faults into a small run at random times, resume it, and compare it with a clean run.

    python -m tests.recipe.fault_injection kill|interrupt|disk [--trials N] [--stop-stage N]

`disk` mounts a tmpfs that is too small, so it needs root. The other modules here import the
small corpus, its settings, and the functions that run commands.
"""

import argparse
import itertools
import os
import random
import re
import shutil
import signal
import subprocess
import tempfile
import time
from pathlib import Path

from pyaccent.corpora.demo import synthesise_utterance
from pyaccent.corpora.entries import CorpusEntry
from pyaccent.io.text import write_tsv
from tests.support import ROOT, hash_output_files

SMALL_RUN_SETTINGS = """\
gmm_order=8 mmi_iters=2 supervector_order=8 phonotactic=false
crop_copies=1 clip_seconds= mono_iters=6 mono_gaussians=200 asr_iters=4 asr_pitch=false
asr_splice=0 partner_splice=0 mmie_iters=1 accent_variants= adaptations= music_dir=none""".split()
_PHRASES = "the nurse|my father|two teachers", "bought|read|found", "four books|a pear|a glass"


def write_spoken_corpus(directory):
    """Synthesise 2 accents x 5 speakers x 4 sentences, and return the path of their table."""
    alternatives = [phrase.split("|") for phrase in _PHRASES]
    sentences = itertools.cycle(itertools.product(*alternatives))
    voice_sets = {"m1": "train", "f1": "train", "m2": "train", "f2": "dev", "m3": "test"}
    rows = []
    for accent, voice, take in itertools.product(("american", "scottish"), voice_sets, range(4)):
        text = " ".join(next(sentences))
        path = Path(accent + voice, f"{take}.wav")
        speaker = f"{accent}_{voice}"
        synthesise_utterance(directory, (len(rows), CorpusEntry("", path, accent, speaker, text)))
        rows.append([path, accent, speaker, voice_sets[voice], text])
    write_tsv(directory / "list.tsv", ["path", "accent", "speaker", "split", "text"], rows)
    return directory / "list.tsv"


def start_process_group(command, **options):
    """Start `command` as the leader of a new process group, with its stderr piped."""
    options |= {"stdout": subprocess.DEVNULL, "stderr": subprocess.PIPE, "text": True}
    return subprocess.Popen(command, start_new_session=True, **options)


def run_to_completion(command):
    """Run `command`, assert that it succeeds, and return its stderr."""
    process = start_process_group(command)
    _, stderr = process.communicate()
    assert process.returncode == 0, stderr
    return stderr


def wait_for_group_exit(process, timeout_seconds=20):
    """Return whether every process in the group of `process` exits within the timeout."""
    for _ in range(10 * timeout_seconds):
        process_table = subprocess.check_output(["ps", "-A", "-o", "pgid=,stat="], text=True)
        if not re.search(rf"^ *{process.pid} +[^Z ]", process_table, re.MULTILINE):
            return True
        time.sleep(0.1)
    return False


def _run_with_fault(fault, command, work_dir, fraction, run_seconds, run_bytes):
    """Inject `fault` at `fraction` of a clean run's duration or, for `disk`, of its size.

    Return the run's stderr, or "" if it finished before the fault.
    """
    timeout = fraction * run_seconds
    if fault == "disk":
        timeout = None
        size_option = f"size={int(fraction * run_bytes) + 4096}"
        subprocess.run(["mount", "-t", "tmpfs", "-o", size_option, "none", work_dir], check=True)
    process = start_process_group(command)
    try:
        _, stderr = process.communicate(timeout=timeout)
    except subprocess.TimeoutExpired:
        os.killpg(process.pid, signal.SIGKILL if fault == "kill" else signal.SIGINT)
        _, stderr = process.communicate()
    assert wait_for_group_exit(process)
    assert "Traceback" not in stderr, stderr
    if fault == "disk":
        assert "space" in stderr.splitlines()[-1], stderr
        subprocess.run(["mount", "-o", f"remount,size={20 * run_bytes}", work_dir], check=True)
    return stderr if process.returncode else ""


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("fault", choices=["kill", "interrupt", "disk"])
    for name, default in {"--trials": 30, "--stop-stage": 99, "--seed": 0}.items():
        parser.add_argument(name, type=int, default=default)
    options = parser.parse_args()
    rng = random.Random(options.seed)
    with tempfile.TemporaryDirectory() as temporary_dir:
        work_dir = Path(temporary_dir, "work")
        command = [ROOT / "run.sh", "--corpus=table", f"--work-dir={work_dir}"]
        command += [f"--corpus-dir={write_spoken_corpus(Path(temporary_dir))}"]
        command += [f"--stop-stage={options.stop_stage}"]
        command += [f"--set={setting}" for setting in SMALL_RUN_SETTINGS]
        start_time = time.monotonic()
        run_to_completion(command)
        run_seconds = time.monotonic() - start_time
        expected = hash_output_files(work_dir)
        sizes_by_inode = {path.stat().st_ino: path.stat().st_size for path in work_dir.rglob("*.*")}
        run_bytes = sum(sizes_by_inode.values())
        print(f"A clean run takes {run_seconds:.0f} s and writes {len(expected)} files.")
        fault_count = 0
        while fault_count < options.trials:
            shutil.rmtree(work_dir)
            work_dir.mkdir()
            try:
                stderr = _run_with_fault(
                    options.fault, command, work_dir, rng.random(), run_seconds, run_bytes
                )
                resume_lines = (
                    re.findall(r".* resumes .*", run_to_completion(command)) if stderr else []
                )
                actual = hash_output_files(work_dir)
            finally:
                if work_dir.is_mount():
                    subprocess.run(["umount", work_dir], check=True)
            differing_names = sorted({name for name, _ in expected.items() ^ actual.items()})
            assert not differing_names, f"{stderr}\n{differing_names}"
            if stderr:
                fault_count += 1
                stages = ["start-up", *re.findall(r"== (Stage [0-9.]+)", stderr)]
                print(f"{fault_count}. {stages[-1]}: identical.", *resume_lines, flush=True)


if __name__ == "__main__":
    main()
