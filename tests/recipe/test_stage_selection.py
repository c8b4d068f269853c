"""run.sh with --stage and --force, on a recipe that has stages of the user's own."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support import write_corpus

USER_STEP = """
import sys
from pathlib import Path
from pyaccent.errors import PyaccentError
from pyaccent.runtime.step import step

@step
def count_lines(in_dir, out_dir):
    with open("calls", "a") as calls:
        print(sys.argv[2], file=calls)
    line_count = sum(path.read_text().count("\\n") for path in in_dir.glob("utt2spk"))
    (out_dir / "count").write_text(str(line_count))

try:
    count_lines(Path(sys.argv[1]), Path(sys.argv[2]))
except PyaccentError as error:
    sys.exit(str(error))
"""

USER_STAGES = """
if stage 3.5 "Mine"; then
  echo ran >>stage_log
  python my_step.py "$data/train" "$exp/first"
  python my_step.py "$data/train" "$exp/first"
fi

if stage 3.6 "Mine too"; then
  python my_step.py "$exp/first" "$exp/second"
fi

"""


@pytest.fixture
def recipe():
    """Run an edited recipe, with work directory `work`, and return its standard error."""
    subprocess.run([sys.executable, "-m", "pyaccent", "init", "recipe"], check=True)
    script = Path("recipe/local/run_accent_gmm.sh")
    script.write_text(script.read_text().replace("if stage 4 ", USER_STAGES + "if stage 4 "))
    Path("recipe/utils/setup.sh").write_text("#!/bin/sh\n")
    Path("my_step.py").write_text(USER_STEP)
    write_corpus("corpus", takes=1)

    def run_recipe(*arguments, status=0):
        settings = "--set=gmm_order=2", "--set=gmm_iters=1"
        command = ["recipe/run.sh", "--work-dir=work", *settings, *arguments]
        result = subprocess.run(command, capture_output=True, text=True)
        assert result.returncode == status, result.stderr
        assert "Traceback" not in result.stderr
        return result.stderr

    run_recipe("--corpus=folders", "--corpus-dir=corpus", "--stop-stage=3.6")
    Path("calls").write_text("")
    Path("stage_log").write_text("")
    return run_recipe


def parse_advised_stage(messages):
    return re.search(r"Start from --stage ([0-9.]+)\.$", messages)[1]


def test_a_users_stage_runs_once_if_selected_and_otherwise_never(recipe):
    recipe("--stage=3.6", "--stop-stage=3.6")
    assert Path("stage_log").read_text() == ""
    recipe("--stage=3.5", "--stop-stage=3.6")
    assert Path("stage_log").read_text() == "ran\n"
    assert Path("calls").read_text() == ""


def test_force_reruns_each_step_of_the_selected_stages_once(recipe):
    recipe("--stage=3.5", "--force", "--stop-stage=3.5")
    assert Path("calls").read_text() == "work/exp/first\n"
    Path("calls").write_text("")
    recipe("--tag=new", "--stage=3.6", "--stop-stage=3.6", "--force")
    assert Path("calls").read_text() == "work/exp/tag-new/second\n"


def test_changed_code_of_a_skipped_stage_is_refused(recipe):
    Path("my_step.py").write_text(USER_STEP.replace("str(line_count)", "'edited'"))
    messages = recipe("--stage=3.6", "--stop-stage=3.6", status=1)
    assert "the code of my_step" in messages
    assert parse_advised_stage(messages) == "3.5"
    recipe("--stage=3.5", "--stop-stage=3.6")
    assert Path("work/exp/second/count").read_text() == "edited"


def test_only_a_changed_setting_of_a_skipped_ancestor_is_refused(recipe):
    stages = "--stage=3.6", "--stop-stage=3.6"
    recipe(*stages, "--set=hlda_dim=20")
    messages = recipe(*stages, "--set=vad=false", status=1)
    assert "ran with vad=true, and these settings give vad=false" in messages
    assert parse_advised_stage(messages) == "2"
    with open("recipe/conf/plp.conf", "a") as config:
        config.write("--num-ceps=12\n")
    assert parse_advised_stage(recipe(*stages, status=1)) == "2"


def test_the_advised_stage_has_all_of_its_inputs(recipe):
    stages = "--stage=3.6", "--stop-stage=3.6"
    shutil.rmtree("work/data/train")
    recipe(*stages)  # only direct inputs must exist
    Path("work/exp/first/count").unlink()
    messages = recipe(*stages, status=1)
    assert "work/exp/first, which stage 3.5 makes, is incomplete: count is missing" in messages
    assert parse_advised_stage(messages) == "3"


def test_the_advice_for_a_moved_work_directory_works(recipe):
    os.rename("work", "moved")
    options = "--work-dir=moved", "--stop-stage=4"
    stage = parse_advised_stage(recipe(*options, "--stage=4", status=1))
    recipe(*options, f"--stage={stage}")
    assert Path("moved/exp/ml/decide_test/step.json").exists()


def test_a_work_directory_remembers_its_corpus_from_stage_1(recipe):
    utterances = Path("work/data/all/wav.scp").read_text()
    assert "== Stage 1" in recipe("--stop-stage=1")
    assert Path("work/data/all/wav.scp").read_text() == utterances


def test_a_moved_corpus_is_imported_again(recipe):
    os.rename("corpus", "moved")
    assert "--corpus folders --corpus-dir DIR" in recipe("--stop-stage=1", status=1)
    recipe("--corpus=folders", "--corpus-dir=moved", "--stop-stage=1")
    assert "/moved/" in Path("work/data/all/wav.scp").read_text()


def test_a_report_never_labels_old_results_with_a_new_setting(recipe):
    script = Path("recipe/local/run_accent_gmm.sh")
    report_command = '"$root"/local/make_report.sh "${recipe_options[@]}" "$1" "$2"'
    report_stage = f'if stage 3.7 "Report"; then {report_command}; fi\n'
    script.write_text(script.read_text().replace("if stage 4 ", report_stage + "if stage 4 "))
    recipe("--stage=4", "--stop-stage=4")
    messages = recipe("--stage=10", "--stop-stage=10", "--set=gmm_seed=1", status=1)
    assert parse_advised_stage(messages) == "4"
    # Stage 3.7 reports on a later stage's results, as stage 10 does on the recognisers.
    recipe("--stage=3.7", "--stop-stage=3.7")
    results = Path("work/exp/results/settings.json").read_text()
    messages = recipe("--stage=3.7", "--stop-stage=3.7", "--set=gmm_seed=1", status=1)
    assert "omits incomplete or stale systems: ml." in messages
    assert Path("work/exp/results/settings.json").read_text() == results


def test_a_report_on_all_folds_needs_the_results_of_each(recipe):
    recipe("--fold=1", "--stage=3", "--stop-stage=4")
    messages = recipe("--fold=all", "--stage=10", "--stop-stage=10", status=1)
    assert re.search(r"ml has results for only 1 of [0-9]+ folds. Start from --stage 4", messages)
