"""A recogniser as pyaccent 0.4.1 exported it: with step.json, but no `files` in model.json."""

import shutil
from pathlib import Path

import pytest

import pyaccent
from tests.neural.checkpoints import update_json


def test_a_missing_alignment_model_is_detected_from_step_json(shows_dir):
    model = shutil.copytree(shows_dir / "model", Path("model"))
    update_json(model / "model.json", files=None, kind=None)
    pyaccent.load(model)
    (model / "system/final.alimdl").unlink()
    with pytest.raises(pyaccent.PyaccentError, match=r"model/system/final\.alimdl"):
        pyaccent.load(model)
