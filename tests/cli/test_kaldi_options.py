"""Steps accept what users of Kaldi's scripts type: job options, its names and its config files."""

from pathlib import Path

import pytest

from pyaccent.cli.kaldi_options import IGNORED_OPTIONS_BY_STEP
from pyaccent.cli.main import find_command, list_step_commands
from pyaccent.cli.parser import parse_arguments
from pyaccent.errors import UsageError


def parse_step(name, *arguments):
    return parse_arguments(find_command(name), name, arguments, is_step=True)


@pytest.mark.parametrize("name", list_step_commands())
def test_every_step_accepts_job_options(name):
    # A value of the wrong type shows that the option is known, whatever the step's arguments are.
    with pytest.raises(UsageError, match="--nj: expected a whole number"):
        parse_step(name, "--cmd", "run.pl --mem 2G", "--nj", "many")


def test_a_serial_step_runs_with_job_options(cli, corpus):
    cli("prepare-corpus", "--nj", 4, "--cmd", "run.pl --mem 2G", corpus, "all")
    assert Path("all/utt2spk").exists()
    assert "unrecognized" in cli("add-deltas", "--nj=2", "ark:a", "ark:b", status=2).err


def test_kaldis_names_set_the_steps_options():
    options = parse_step("train-mono", "--totgauss", "77", "--num-iters=3", "a", "b", "c")[
        "options"
    ]
    assert (options.gaussians, options.iters) == (77, 3)
    directories = "a", "b", "c", "d", "e"
    assert parse_step("train-mmi", "--acwt", "0.2", *directories)["options"].acoustic_scale == 0.2


def test_an_ignored_option_is_reported_only_if_it_could_change_the_result(cli):
    arguments = "--stage", "-4", "--boost-silence", "1.25", "a", "b", "c"
    stderr = cli("train-mono", *arguments, status=1).err
    assert "--boost-silence is ignored" in stderr
    assert "--stage" not in stderr
    assert {name.replace("_", "-") for name in IGNORED_OPTIONS_BY_STEP} <= {*list_step_commands()}


def test_a_config_file_may_assign_shell_variables(cli):
    Path("decode.config").write_bytes(
        b"first_beam=8.0 # for the first pass\r\nbeam=11.5\r\nlattice_beam='3';\r\n"
        b'export cmd="run.pl --mem 2G"\r\n--max-active=70\r\nacwt=0.25\r\n'
    )
    directories = "a", "b", "c", "d"
    arguments = parse_step("make-denlats", "--beam=9", "--config", "decode.config", *directories)
    options = arguments["options"]
    assert (options.beam, options.lattice_beam, options.max_active) == (9, 3, 70)
    assert (options.acoustic_scale, arguments["jobs"].cmd) == (0.25, "run.pl --mem 2G")
    stderr = cli("decode-data", "--config=decode.config", *directories, status=1).err
    assert "decode.config:1: first_beam is ignored" in stderr

    Path("decode.config").write_text("beam=11 lattice_beam=3\n")
    stderr = cli("decode-data", "--config=decode.config", *directories, status=1).err
    assert "decode.config:1: expected" in stderr
