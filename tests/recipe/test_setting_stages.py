"""conf/setting_stages.txt agrees with the recipe's scripts."""

import collections
import itertools
import re

import pytest

from pyaccent.cli.stages import read_setting_stages
from pyaccent.errors import PyaccentError
from tests.support import ROOT, write_files

RUN_OPTIONS = {"corpus", "corpus_dir", "fold", "lexicon", "lm", "lm_text"}
SCRIPTS = [ROOT / "run.sh", *ROOT.glob("local/**/*.sh")]
FLAGS = re.MULTILINE | re.DOTALL


def read_declared_stages():
    return read_setting_stages(ROOT / "conf/setting_stages.txt")


def list_setting_names():
    return re.findall(r"^(\w+)=", (ROOT / "conf/default.conf").read_text(), re.MULTILINE)


def read_option_arrays():
    """Return the source of each array of step options in the scripts, by its variable's name."""
    arrays = collections.defaultdict(str)
    for path in SCRIPTS:
        for name, source in re.findall(r"(\w+_options)\+?=\((.*?)\)$", path.read_text(), FLAGS):
            arrays[name] += source
    return arrays


def expand_option_arrays(source, arrays):
    """Return `source` followed by the sources of the arrays that it uses, recursively."""
    for name in re.findall(r"\$\{(\w+_options)\[@\]\}", source):
        if name in arrays:
            remaining = {other: text for other, text in arrays.items() if other != name}
            return expand_option_arrays(source + arrays[name], remaining)
    return source


def test_every_setting_is_listed():
    assert read_declared_stages().keys() == {*list_setting_names(), *RUN_OPTIONS}


def test_scripts_declare_only_settings_that_exist():
    declarations = [re.findall(r"^declare (.*?[^\\])$", p.read_text(), FLAGS) for p in SCRIPTS]
    names = set(re.findall(r"\w+", " ".join(itertools.chain(*declarations))))
    assert "gmm_order" in names
    assert names - set(list_setting_names()) == {
        "jobs",
        "music",
        "feature_options",
    }  # derived from options


def test_every_stage_that_passes_a_setting_to_a_step_is_listed():
    arrays = read_option_arrays()
    used = set()
    for path in SCRIPTS:
        script = path.read_text()
        stages = re.findall(r"^if stage ([0-9.]+) (.*?)^fi", script, FLAGS)
        stages += re.findall(r"^stage ([0-9.]+) (.*)", script, FLAGS)
        for stage, source in stages:
            names = re.findall(r'--[\w-]+[ =]"\$(\w+)"', expand_option_arrays(source, arrays))
            used |= {(name, float(stage)) for name in names}
    assert {("vad", 2), ("mmi_e", 9), ("decode_beam", 24), ("asr_min_count", 21)} <= used
    declared = read_declared_stages()
    del declared["fold"]  # each fold has its own output directories
    del declared["mllr_tau"]  # every decoding gets it, but only --mllr=true reads it
    # The scripts of stage 15 pass these only for encoder features, which start at stage 15.1.
    used -= {("encoder_dim", 15), ("encoder_sat", 15), ("asr_dim", 15.1)}
    undeclared = {(name, stage) for name, stage in used if stage not in declared.get(name, [stage])}
    assert not undeclared


def test_a_malformed_line_is_reported_with_its_number():
    directory = write_files("conf", stages="vad: 2\nvad 3\n")
    with pytest.raises(PyaccentError, match="conf/stages:2: expected SETTING"):
        read_setting_stages(directory / "stages")
