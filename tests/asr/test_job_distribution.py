"""The recogniser's steps give identical files for any job count, and on Slurm."""

from pathlib import Path

from tests.runtime.test_launchers import LOCAL_LAUNCHER


def test_slurm_array_jobs_give_the_same_files_as_a_local_run(cli, asr_dir, slurm, monkeypatch):
    monkeypatch.setattr("pyaccent.asr.shards._SHARD_FRAMES", 8000)
    lang, sat = asr_dir / "lang", asr_dir / "sat"
    options_by_run = {"local": ["--nj=1"], "slurm": ["--nj=2", "--cmd=slurm.sh"]}
    for run_dir, options in options_by_run.items():
        cli("make-asr-feats", *options, asr_dir / "train", f"{run_dir}/feats")
        cli("train-mono", "--iters=1", *options, f"{run_dir}/feats", lang, f"{run_dir}/mono")
        cli("decode-data", *options, sat / "graph", asr_dir / "test", sat, f"{run_dir}/decode")
    for name in ("feats/feats.ark", "mono/final.mdl", "mono/ali.1.gz", "decode/lat.1.gz"):
        path = Path("slurm", name)
        assert path.read_bytes() == Path("local", name).read_bytes()
        assert "# Ended (code 0) in job" in (path.parent / "log/job.2.log").read_text()


def test_more_jobs_than_speakers_give_the_same_files_as_one_job(cli, asr_dir):
    test, lang, sat = asr_dir / "test", asr_dir / "lang", asr_dir / "sat"
    options_by_run = {
        "serial": ["--nj=1"],
        "parallel": ["--nj=50"],
        "launched": ["--nj=50", f"--cmd={LOCAL_LAUNCHER}"],
    }
    for run_dir, options in options_by_run.items():
        cli("make-asr-feats", *options, test, f"{run_dir}/feats")
        cli("decode-data", *options, sat / "graph", test, sat, f"{run_dir}/decode")
        cli("align-data", *options, test, lang, asr_dir / "tri", f"{run_dir}/ali")
        for name in ("feats/feats.ark", "decode/lat.1.gz", "decode/trans.1", "ali/ali.1.gz"):
            assert Path(run_dir, name).read_bytes() == Path("serial", name).read_bytes()
    log_names = {path.name for path in Path("launched/decode/log").glob("job.*")}
    assert log_names == {"job.1.log", "job.2.log"}
