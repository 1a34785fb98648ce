"""A finished stage is reused for the same data and settings, and for no others."""

import shutil
from dataclasses import asdict, replace

import pytest

from giant_dist import GiantError
from giant_dist.models.cvae.settings import CvaeSettings
from giant_dist.pipeline import stage_cache as stage_store
from giant_dist.pipeline.configure import default_config
from giant_dist.pipeline.stage_cache import StageCache
from giant_dist.pipeline.stages import fit_components
from giant_dist.storage.location import Location
from giant_dist.training.tracker import Tracker
from ray_jobs.train import train
from tests.support import QUICK, awkward_rows, context_of, files_of, write_dataset

TINY = (*QUICK, "max_steps=2", "cvae.hidden=8", "cvae.latent=4")

NEIGHBOURS = {"What follows what", "What goes together", "Similar texts"}
RANKING = NEIGHBOURS | {"Item text", "History model", "LightGCN", "EASE", "Items' features", "Re-ranker"}
PRIOR = {"LightGCN for the prior", "K-Means"}
RATER = {"GIANT", "Choosing what gives the ratings", "Re-ranker"}
EVERY_STAGE = RANKING | PRIOR | RATER | {"Recent popularity", "Biases", "Biases from profiles"}

COMPUTED_AFTER = {
    "seed=1": EVERY_STAGE,
    "precision=float32": EVERY_STAGE,
    "validation_sample=5": EVERY_STAGE,
    "max_steps=1": EVERY_STAGE,
    "lightgcn.layers=1": {"LightGCN", *PRIOR, *RATER},
    "linear.l2=5": {"EASE", "Re-ranker"},
    "giant.edges=item_mean": {*PRIOR, *RATER},
    "giant.prior_effort=0.1": {*PRIOR, *RATER},
    "giant.k=3": {"K-Means", *RATER},
    "giant.prior_width=0.5": {"K-Means", *RATER},
    "giant.beta=0.5": RATER,
    "rater=model": set(),
    "repeats=true": EVERY_STAGE,
    "model=narre": {"NARRE", "Re-ranker"},
    "ranker=slim": {"SLIM"},
    "history.dropout=0.1": {"History model", "Re-ranker"},
    "history.dim=3": {"History model", "Re-ranker"},
    "neighbours.count=3": {*NEIGHBOURS, "Re-ranker"},
    "boosted.topics=false": {"Re-ranker"},
    "boosted.leaves=3": {"Re-ranker"},
    "cvae.alpha=7": set(),
    "popularity.half_life_days=7": set(),
    "word_vectors=glove.txt": set(),
    "evaluation_users=5": set(),
    "explanation_sample=5": set(),
    "device=cpu": set(),
    "layout=columns": set(),
    "cuda_graphs=true": set(),
    "memory_gb=100": set(),
    "checkpoint_seconds=7": set(),
}
"""The stages that are computed again after one setting has changed."""


class Computed(Tracker):
    """Collects the titles of the stages that were not taken from storage."""

    def __init__(self):
        self.titles = set()

    def begin(self, title):
        self._title = title

    def end(self, note):
        if note != "already trained":
            self.titles.add(self._title)


def computed(dataset, work, *settings, **job_changes):
    """Run a model's stages, and return the titles of those that were computed."""
    context = context_of(dataset, work, *TINY, *settings)
    context = StageCache(replace(context.job, **job_changes), context.world, Computed())
    fit_components(context)
    return context.tracker.titles


@pytest.fixture(scope="module")
def dataset(tmp_path_factory):
    return write_dataset(tmp_path_factory.mktemp("cache") / "set", awkward_rows())


@pytest.fixture(scope="module")
def other_dataset(tmp_path_factory):
    """It has the same counts as `dataset`, and differs in one rating."""
    first, *rest = awkward_rows()
    rows = [first._replace(rating=first.rating % 5 + 1), *rest]
    return write_dataset(tmp_path_factory.mktemp("cache") / "set", rows)


@pytest.fixture(scope="module")
def finished(dataset, tmp_path_factory):
    """The finished stages of GIANT and of cVAE."""
    folder = tmp_path_factory.mktemp("finished")
    assert computed(dataset, folder) == EVERY_STAGE
    assert computed(dataset, folder, "model=cvae") == {"cVAE on words", "cVAE on users"}
    return folder


@pytest.fixture
def work(finished, tmp_path):
    return shutil.copytree(finished, tmp_path / "work")


@pytest.mark.parametrize("change", COMPUTED_AFTER)
def test_a_changed_setting_reruns_the_stages_that_depend_on_it(dataset, work, change):
    assert computed(dataset, work, change) == COMPUTED_AFTER[change]


def test_every_top_level_setting_and_section_has_a_case():
    covered = {change.split("=")[0].split(".")[0] for change in COMPUTED_AFTER}
    assert covered == set(default_config().to_dict())


@pytest.mark.parametrize(("name", "default"), asdict(CvaeSettings()).items())
def test_cvaes_first_phase_is_reused_only_across_settings_of_the_second(dataset, work, name, default):
    value = not default if isinstance(default, bool) else default + (1 if isinstance(default, int) else 0.1)
    first_phase = set() if name in ("alpha", "beta", "epochs") else {"cVAE on words"}
    assert computed(dataset, work, "model=cvae", f"cvae.{name}={value}") == {*first_phase, "cVAE on users"}


def test_other_data_reruns_every_stage(other_dataset, work):
    assert computed(other_dataset, work) == EVERY_STAGE


def test_a_sample_of_users_reruns_every_stage(dataset, work):
    assert computed(dataset, work, sample_users=25) == EVERY_STAGE


def test_a_new_format_version_reruns_every_stage(dataset, work, monkeypatch):
    model = stage_store.MODEL
    monkeypatch.setattr(stage_store, "MODEL", replace(model, version=model.version + 1))
    assert computed(dataset, work) == EVERY_STAGE


def test_a_refit_reuses_only_a_refit_from_the_same_weights_on_the_same_rows(dataset, work):
    def refitted(split, *settings):
        first = context_of(dataset, work, *TINY, "ranker=lightgcn", *settings)
        fit_components(first)
        context = StageCache(first.job, first.world, Computed(), first.refit_through(split))
        fit_components(context)
        return context.tracker.titles

    stages = PRIOR | {"LightGCN", "Biases", "Biases from profiles", "Item text", "GIANT"}
    assert [refitted(split) for split in ("valid", "valid", "test")] == [stages, set(), stages]
    assert refitted("valid", "giant.beta=0.5") == {"GIANT"}


def test_another_jobs_stages_are_reused_and_never_written_to(dataset, work, tmp_path):
    before = files_of(work)
    assert computed(dataset, tmp_path / "own", "giant.beta=0.5", shared=(Location.of(work),)) == RATER
    assert files_of(work) == before


def test_a_finished_model_is_kept_only_for_the_same_data_and_settings(
    dataset, other_dataset, tmp_path, capsys
):
    def run(*settings, data=dataset, **options):
        assignments = ["max_steps=2", "k=4", *settings]
        train(str(data.folder), str(tmp_path / "model"), assignments=assignments, **options)

    run()
    before = files_of(tmp_path / "model")
    run("checkpoint_seconds=7", "memory_gb=100", "layout=rows", device="cpu")
    assert "already holds" in capsys.readouterr().err
    for setting in ("seed=1", "giant.beta=0.5", "lightgcn.layers=1", "evaluation_users=5"):
        with pytest.raises(GiantError, match="--overwrite"):
            run(setting)
    for options in ({"data": other_dataset}, {"refit": False}, {"model": "narre"}):
        with pytest.raises(GiantError, match="--overwrite"):
            run(**options)
    assert files_of(tmp_path / "model") == before
