"""make-accent-report: conclusions, layout, pooling of folds, escaping, and stored settings."""

import html
import os
import re
import subprocess
from pathlib import Path

import pytest

from pyaccent.data.ids import escape_id
from pyaccent.io.report_tables import write_report_tables
from pyaccent.io.text import read_json, read_tsv, write_json, write_tsv
from pyaccent.report.system_key import describe_classifier, describe_recogniser
from pyaccent.version import VERSION
from tests.support import ROOT, write_files

MARKUP_LABEL = "=<script>$\\frac{$ | *x*"


def write_decisions(directory, label_pairs):
    """Write a decide_* directory with one speaker for each (true, predicted) pair of labels."""
    utterance_ids = [f"{directory[:2]}{index}" for index in range(len(label_pairs))]

    def format_table(values):
        entries = zip(utterance_ids, values, strict=True)
        return "".join(f"{utterance_id} {escape_id(value)}\n" for utterance_id, value in entries)

    true_labels, predicted_labels = zip(*label_pairs, strict=True)
    write_files(
        directory,
        ref=format_table(true_labels),
        hyp=format_table(predicted_labels),
        hyp_raw=format_table(true_labels),
        utt2spk=format_table(utterance_ids),
    )


def test_folds_are_pooled_and_labels_are_escaped(cli):
    label_pairs_by_fold = {
        "f1": [("a", "a"), ("a", "a"), (MARKUP_LABEL, "a")],
        "f2": [("a", "a"), (MARKUP_LABEL, MARKUP_LABEL)],
    }
    for fold, label_pairs in label_pairs_by_fold.items():
        for set_name in ("dev", "test"):
            write_decisions(f"{fold}/ml/decide_{set_name}", label_pairs)
    stdout = cli("make-accent-report", "f1/ml", "f2/ml", "out").out
    assert "75.0" in stdout
    assert "no better than guessing" in stdout
    dev, cv = read_tsv(Path("out/accent.tsv"))
    assert (dev["set"], cv["set"], cv["speakers"]) == ("dev", "cv", "5")
    assert (cv["accuracy"], cv["balanced_accuracy"], cv["raw_accuracy"]) == (
        "80.0",
        "75.0",
        "100.0",
    )
    page = Path("out/report.html").read_text()
    assert "&lt;script&gt;" in page
    assert "<script" not in page
    assert "=\\<script\\>" in Path("out/RESULTS.md").read_text()
    assert f"\n'{MARKUP_LABEL}\t" in Path("out/confusions/ml.tsv").read_text()


def dump_dom(page):
    """Return the DOM of the HTML file `page` after Chromium has loaded it, 1,024 pixels wide."""
    disabled_features = "gpu quic background-networking component-update sync".split()
    options = ["--headless", "--no-first-run", f"--user-data-dir={Path.cwd()}/profile"]
    options += ["--window-size=1024,800", *(f"--disable-{name}" for name in disabled_features)]
    if os.getuid() == 0:
        options.append("--no-sandbox")
    command = ["chromium", *options, "--dump-dom", page.absolute().as_uri()]
    return subprocess.check_output(command, text=True)


def test_the_html_page_is_self_contained_and_renders_labels_as_text(cli, require):
    require("chromium")
    label = "<img src=x onerror=document.write(1)>"
    for name in ("dev", "test"):
        write_decisions(f"ml/decide_{name}", [("a", "a"), (label, "a"), (label, label)])
    cli("make-accent-report", "ml", "out")
    dom = dump_dom(Path("out/report.html").rename("alone.html"))
    assert f">{html.escape(label)}</td>" in dom
    assert re.findall(r'(?:src|href)="([^#].{4})', dom) == ["data:"] * 2


def write_scores(system, error_counts, regions=("north", "south"), row="", model_name=None):
    """Write a recogniser's score_test, with 100 words for each speaker of `error_counts`."""
    header = "speaker region words insertions deletions substitutions sentences wrong_sentences"
    rows = [
        [f"s{index}", regions[index % len(regions)], 100, 0, 0, count, 10, 1]
        for index, count in enumerate(error_counts)
    ]
    score_dir = Path(system, "score_test")
    score_dir.mkdir(parents=True)
    write_tsv(score_dir / "errors.tsv", header.split(), rows)
    if row:
        Path(system, ".row").write_text(row)
    if model_name:
        record = {"step": "score_checkpoint", "options": {"model_name": model_name}, "history": []}
        write_json(score_dir / "step.json", record)
    return system


def test_each_technique_has_its_gain_and_significance(cli):
    systems = [
        write_scores("tri", [30] * 8),
        write_scores("sat", [20] * 8),
        write_scores("mllr", [16, 22] * 4),
        write_scores("mine", [25] * 8),
        write_scores("north_adapt", [1] * 8, row="table 2\nagainst tri\n"),
    ]
    for name, error_count in {"ml": 8, "ml_hlda": 0}.items():
        pairs = [("a", "b")] * error_count + [("a", "a")] * (12 - error_count) + [("b", "b")] * 4
        write_decisions(f"{name}/decide_test", pairs)
    stdout = cli("make-accent-report", "ml", "ml_hlda", *systems, "out").out
    columns = "technique", "against", "change", "p_value", "verdict"
    exact_p_value = f"{2 / 2**8:.4f}"  # all 8 speakers that differ do so in one direction
    assert [[row[name] for name in columns] for row in read_tsv(Path("out/techniques.tsv"))] == [
        ["HLDA", "ml", "33.33", exact_p_value, "gain"],
        ["SAT", "tri", "-10.00", exact_p_value, "gain"],
        ["MLLR", "sat", "-1.00", f"{132 / 2**8:.4f}", "not significant"],
        ["mine", "mllr", "6.00", exact_p_value, "loss"],
    ]
    opening = Path("out/RESULTS.md").read_text().partition("## Contents")[0]
    for text in (opening, stdout):
        assert "classifier is ml_hlda, with a balanced accuracy of 100.0%" in text
        assert "trained here is mllr, with a WER of 19.0% on 8 test speakers" in text
        assert "from 16.0% (north) to 22.0% (south)" in text
    assert re.findall(r"\w+\.png", opening) == ["systems.png", "wer.png"]


@pytest.mark.parametrize(
    ("error_counts", "expected"),
    [
        ({"decoder": 25, "exported": 30}, "than every system trained here. The best of those is"),
        ({"decoder": 15, "exported": 30}, "than exported (30.00%, p = 0.008)."),
        ({"exported": 15, "whisper_pooled": 21}, "than whisper_pooled (21.00%, p = 0.008)."),
        ({"tri": 60, "decoder": 15}, None),
        ({"tri": 60, "exported": 20}, None),
    ],
)
def test_the_first_lines_say_when_a_stock_model_is_better(cli, error_counts, expected):
    systems = [write_scores(name, [count] * 8) for name, count in error_counts.items()]
    systems.append(write_scores("encoder_stock", [20] * 8, model_name="openai/whisper-tiny"))
    cli("make-accent-report", *systems, "out")
    first_paragraph = Path("out/RESULTS.md").read_text().split("\n\n")[2]
    if expected:
        assert f"openai/whisper-tiny has a lower WER (20.00%) {expected}" in first_paragraph
    else:
        assert first_paragraph.endswith("Stock openai/whisper-tiny has 20.0%.")


def test_tables_follow_the_papers_order_and_none_is_clipped(cli, require):
    require("chromium")
    accents = [f"MACEDONIAN_{index}" for index in range(20)] + ["India and South Asia", "w" * 150]
    write_decisions("ml/decide_test", [(accent, accent) for accent in accents])
    systems = [
        write_scores(name, [12] * len(accents), accents, f"table {table}\n")
        for name, table in {"clusters": 5, "show_id": 4, "pooled": 2}.items()
    ]
    for fold in ("fold1", "fold2"):
        Path(fold).mkdir()
        names = {"region_confusions": "Table 3. Confusions", "regions": "Table 1. Regions"}
        tables = {name: (title, ["fold"], [[fold]]) for name, title in names.items()}
        write_report_tables(Path(fold), tables)
    cli("make-accent-report", "ml", *systems, "fold1", "fold2", "out")
    assert read_tsv(Path("out/regions_2.tsv")) == [{"fold": "fold2"}]
    markdown = Path("out/RESULTS.md").read_text()
    expected = "Conclusions Contents Accent 2 Recognition 1 2 3 4 Key Settings".split()
    assert re.findall(r"^(?:## |### Table )(\w+)", markdown, re.MULTILINE) == expected

    # The page's policy forbids scripts, so a copy without it does the measuring.
    page = re.sub("<meta http-equiv.*", "", Path("out/report.html").read_text())
    assert set(re.findall(r'href="#(.*?)"', page)) < set(re.findall(r' id="(.*?)"', page))
    script = """document.title = "clipped: " + [...document.querySelectorAll("html, .wide")]
        .filter(element => element.scrollWidth > element.clientWidth).length"""
    Path("measured.html").write_text(f"{page}<script>{script}</script>")
    assert "<title>clipped: 0</title>" in dump_dom(Path("measured.html"))
    assert page.count(">12.00</td>") == len(systems) * (len(accents) + 2) + 2 * len(systems)


def test_the_key_describes_every_system_of_the_manual():
    names = re.findall(
        r"^\| `(\w+)` \| [0-9]", (ROOT / "docs/systems.md").read_text(), re.MULTILINE
    )
    assert len(names) > 30
    unknown = describe_classifier("?").description
    undescribed = {
        name
        for name in names
        if describe_classifier(name).description == describe_recogniser(name).description == unknown
    }
    assert undescribed <= {"partner", "ubm"}  # these have no row


def test_the_settings_file_is_stored_and_compared(cli):
    write_decisions("ml/decide_dev", [("a", "a"), ("b", "a")])
    for experiment, iteration_count in {"long": 8, "short": 1}.items():
        Path("settings").write_text(f"mmi_iters={iteration_count}\n\nlexicon=\nopts=--e=2\n")
        cli("make-accent-report", "--settings-file=settings", "ml", experiment)
    expected = {"version": VERSION, "mmi_iters": "1", "lexicon": "", "opts": "--e=2"}
    assert read_json(Path("short/settings.json")) == expected
    assert re.search(r"setting +A +B\nmmi_iters +8 +1\n\n", cli("compare", "long", "short").out)


@pytest.mark.parametrize("line", ["mmi_iters 8", "=8"])
def test_a_malformed_settings_line_is_rejected(cli, line):
    write_decisions("ml/decide_dev", [("a", "a"), ("b", "a")])
    Path("settings").write_text(f"vad=true\n{line}\n")
    error = cli("make-accent-report", "--settings-file=settings", "ml", "out", status=1).err
    assert "settings:2: expected key=value" in error
