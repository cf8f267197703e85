import json
import shutil

import numpy as np
import pytest
import torch

from csilink_study.figures import headline
from csilink_study.plan import StudyPlan
from csilink_study.results import Results
from csilink_train.config import Config, Schedule
from csilink_train.loop import Stage, Trainer, on_device
from csilink_train.nets.ops import as_complex, as_real
from csilink_train.recipes.paper import PaperStage
from csilink_train.run import load_samples
from tests.channels import STORED
from tests.manual import ROOT


def pictures(folder):
    return sorted(file.stem for file in folder.glob("*.png"))


def test_the_quick_study_runs_resumes_and_draws(cli, cli_error, city_file, tmp_path):
    folder = tmp_path / "study"
    assert "8/8" in cli("study", "--quick", "-o", folder)
    before = (folder / "results.json").read_text()
    assert "8/8" not in cli("study", "--quick", "-o", folder)
    np.save(city_file, np.load(city_file)[:9])
    assert "or data" in cli_error("study", "--quick", "-o", folder, "--test", city_file)
    assert (folder / "results.json").read_text() == before
    outcomes = json.loads(before)["outcomes"]
    assert [outcome["bits"] for outcome in outcomes] == [48] * 2 + [45] * 6
    assert [outcome["run"]["loss"] for outcome in outcomes] == ["sgcs", "mse"] * 4
    assert len({outcome["sgcs"] for outcome in outcomes}) == 8
    assert pictures(folder) == ["fig2", "fig3", "fig4"]


def test_results_of_format_1_are_drawn_and_left_as_they_are(cli, tmp_path):
    stored = STORED / "format-1" / "study-results.json"
    shutil.copy(stored, tmp_path / "results.json")
    rows = [" ".join(line.split()) for line in cli("study", "-o", tmp_path).splitlines()]
    assert "UniversalNet+ one site 0.818 (0.795-0.831) 0.824 (0.816-0.829)" in rows
    assert (tmp_path / "results.json").read_bytes() == stored.read_bytes()
    assert pictures(tmp_path) == ["fig3", "fig4"]


def test_a_stored_study_still_knows_its_plan():
    assert StudyPlan().fingerprint == (
        "Plan(budgets=(21, 45, 69, 105), site_counts=(1, 4, 16, 64), seeds=3, "
        "transnet_systems=('universalnet+', 'universalnet', 'mixed'), links_per_round=32768, "
        "validation_links=4096, mlp_width=256, mlp_rounds=6)"
    )


def test_the_manual_shows_the_results_of_the_whole_plan():
    results = Results.load(ROOT / "docs" / "figures" / "study-results.json")
    assert [outcome.run for outcome in results.outcomes] == StudyPlan().runs()
    page = " ".join((ROOT / "docs" / "study.md").read_text().replace("|", " ").split())
    rows = [row for row in headline(results).splitlines() if "all sites" in row]
    assert len(rows) == 4
    for row in rows:
        assert " ".join(row.replace("all sites", "").split()) in page


@pytest.mark.parametrize(("loss", "minds"), [("sgcs", False), ("mse", True)])
def test_only_mse_minds_the_phase_that_eigjo_fixes(loss, minds):
    recipe = {"kind": "paper", "network": "mlp", "hidden": 8, "loss": loss}
    recipe["schedule"] = {"rounds": 1, "batch": 1, "learning_rate": 1}
    data = {"links_per_round": 16, "validation_links": 16}
    config = Config.model_validate({"name": "tiny", "data": data, "recipe": recipe})
    stage = PaperStage(config.recipe, load_samples(config), None)
    # A network that gives its input back, turned by a quarter of a circle.
    stage.encoder = torch.nn.Identity()
    stage.decoder = lambda parts: as_real(1j * as_complex(parts))
    assert float(stage.loss([on_device(stage.held_out)], 0)) == pytest.approx(2 * minds, abs=0.01)


def test_patience_holds_the_rate_at_its_peak_until_validation_levels_off(tmp_path):
    class Scripted(Stage):
        name, network = "scripted", torch.nn.Linear(1, 1)

        def draw(self, rng):
            return [np.ones((1, 1), np.float32)]

        def loss(self, batch, progress):
            seen.append(progress)
            return self.network(batch[0]).sum()

        def validate(self):
            return next(scores)

    seen, scores = [], iter([0, 0.5, 0.4, 0.6, 0.601, 0.55, 0.7, 0.8])
    trainer = Trainer(tmp_path, seed=0)
    trainer.fit(Scripted(), Schedule(rounds=2, patience=2, batch=1, learning_rate=0.1))
    assert seen == [0] * 5 + [0.25, 0.75]
    assert trainer.log["scripted"]["score"] == 0.8
