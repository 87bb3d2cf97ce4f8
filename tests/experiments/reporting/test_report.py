import csv
import json
import subprocess
import sys

import pytest

from mc_experiments.errors import UserError
from mc_experiments.reporting.report import write_report


def add_run(root, optimizer, seed, curve, *, dataset="cifar100", images=50_000, **changes):
    settings = {"dataset": dataset, "model": "resnet18", "optimizer": optimizer, "seed": seed}
    config = {
        "format_version": 1,
        "settings": settings | {"epochs": 100, "width": 64, "precision": "bfloat16", **changes},
        "changes": changes,
        "data": {"train_images": images, "test_images": 10_000, "checksum": "0"},
        "devices": "1 x some chip",
    }
    folder = root / f"{optimizer}-{seed}"
    folder.mkdir(parents=True)
    (folder / "config.json").write_text(json.dumps(config))
    lines = (json.dumps({"test_accuracy": x, "train_accuracy": 99}) + "\n" for x in curve)
    (folder / "metrics.jsonl").write_text("".join(lines))


def test_the_tables_stand_beside_the_papers_with_paired_intervals(tmp_path):
    for seed, (base, gain) in enumerate([(70, 1), (71, 2), (75, 3)]):
        add_run(tmp_path, "adam", seed, [base + 1] * 99 + [base])
        add_run(tmp_path / "copied [1]", "adam_mc_paper", seed, [base + gain] * 100)
    add_run(tmp_path, "adam_gc", 1, [72.5] * 100)
    add_run(tmp_path, "adam_gc", 2, [10] * 7)
    report = write_report(tmp_path).read_text("utf-8")
    assert "| adam | 3 | 73.00 ± 2.65 | 72.00 ± 2.65 | 99.00 ± 0.00 | 71.50 ±" in report
    assert "| adam_mc_paper | 3 | 74.00 ± 3.61 | 74.00 ± 3.61 | 99.00 ± 0.00 | 74.35 ±" in report
    assert "minus adam | 3 | +1.00 (-1.48 to +3.48) | +2.00 (-0.48 to +4.48) |" in report
    assert "minus adam_gc | 1 | +0.50 | +0.50 |" in report
    assert "| adam_gc-2 | unfinished | 7 |" in report
    assert "bfloat16 on 1 x some chip" in report
    assert (tmp_path / "accuracy-1.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize("change", [{"epochs": 5}, {"width": 16}, {"images": 5000}], ids=str)
def test_a_smaller_run_is_labelled_and_never_set_against_the_paper(tmp_path, change):
    add_run(tmp_path, "adam", 0, [50] * change.get("epochs", 100), **change)
    report = write_report(tmp_path).read_text("utf-8")
    assert "Not the paper's experiment" in report
    assert "71.5" not in report


def test_a_users_text_stays_text(tmp_path):
    name = "=a|<b>$\\x$猫"
    add_run(tmp_path, "adam", 0, [50] * 100, dataset=name)
    assert r"=a\|\<b\>\$\\x\$猫" in write_report(tmp_path).read_text("utf-8")
    (row,) = csv.DictReader((tmp_path / "results.csv").read_text("utf-8").splitlines())
    assert (row["dataset"], row["last_accuracy"]) == (f"'{name}", "50")


def test_a_folder_without_runs_is_named(tmp_path):
    with pytest.raises(UserError, match="holds no run folders"):
        write_report(tmp_path / "missing")


def test_reports_do_not_import_the_trainer():
    code = "import sys, mc_experiments.reporting.report; sys.exit('jax' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code]).returncode == 0
