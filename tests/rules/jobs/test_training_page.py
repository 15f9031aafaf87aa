"""The job in docs/training.md, with and without `fix`."""

import re
import runpy
import tempfile
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


def test_the_training_job_has_the_losses_of_the_original(lib, strategy, tmp_path, monkeypatch):
    blocks = re.findall(r"^```python\n(.*?)^```", (ROOT / "docs/training.md").read_text(encoding="utf-8"), re.S | re.M)
    code = "\n".join(blocks).replace("import keras\n", "").replace("strategy = tf.distribute.MirroredStrategy()", "")
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    losses = []
    for name, fix in {"fixed": "tfrewrite.fix", "original": "(lambda subject, *_, **__: subject)"}.items():
        (tmp_path / f"{name}.py").write_text(code.replace("tfrewrite.fix", fix), encoding="utf-8")
        losses.append(runpy.run_path(str(tmp_path / f"{name}.py"), {"keras": lib, "strategy": strategy})["losses"])
    assert len(losses[0]) == 6 and losses[0] == pytest.approx(losses[1], rel=1e-3)
