import json
import re

import pytest
import torch

from giant_dist.distributed import shards
from giant_dist.distributed.world import World
from giant_dist.errors import GiantError
from giant_dist.models.memory import GB, Need
from giant_dist.pipeline.configure import build_config
from giant_dist.pipeline.planning import choose_layout
from giant_dist.pipeline.sizing import Sizing
from tests.support import QUICK, train_in_process

AMAZON = {
    "users": 54_500_000,
    "items": 48_200_000,
    "kept": 571_500_000,
    "train": 457_200_000,
    "words": 65_535,
    "tokens": 24 * 10**9,
}
H100 = Need(host=200 * GB, gpu=80 * GB)


def config(*settings):
    return build_config(assignments=["model=giant", *settings])


SMALL_GPU = Need(H100.host, 30e9)


def test_rows_are_chosen_where_they_fit_and_columns_elsewhere():
    assert choose_layout(AMAZON, config(), 16, H100).layout == "rows"
    assert choose_layout(AMAZON, config(), 16, SMALL_GPU).layout == "columns"
    assert choose_layout(AMAZON, config("lightgcn.backend=dgl"), 16, H100).layout == "columns"


def test_by_rows_the_estimate_holds_two_whole_tables_of_16_bits():
    table = 102_700_000 * 64 * 4
    rows, columns = (
        Sizing(AMAZON, config(f"layout={layout}"), 16, True).stages()["LightGCN"].gpu
        for layout in ("rows", "columns")
    )
    assert rows - columns == pytest.approx(table)


def test_the_layout_in_a_released_models_settings_is_read_as_rows():
    assert config("layout=ddp").layout == "rows"


@pytest.mark.parametrize(("workers", "settings"), [(1, ()), (16, ("layout=rows",))])
def test_a_refusal_names_what_would_fit(workers, settings):
    with pytest.raises(GiantError, match=r"GB of GPU .* would fit") as refusal:
        choose_layout(AMAZON, config(*settings), workers, SMALL_GPU)
    enough = int(re.search(r"--workers (\d+)", str(refusal.value))[1])
    assert choose_layout(AMAZON, config(), enough, SMALL_GPU).layout == "columns"
    assert ("--set layout=columns" in str(refusal.value)) == bool(settings)


def test_more_workers_than_columns_are_refused():
    with pytest.raises(GiantError, match="at most 64 workers"):
        choose_layout(AMAZON, config("layout=columns"), 65, H100)


def test_a_run_that_cannot_fit_is_refused_before_any_stage(shop, tmp_path):
    with pytest.raises(GiantError, match=r"and has 0\.1 GB of memory\. No number of such workers"):
        train_in_process(shop, tmp_path / "model", "memory_gb=0.1", "device=cpu")
    assert [file.name for file in tmp_path.rglob("*") if file.is_file()] == ["journal.json"]


def test_max_steps_bounds_every_stage_and_the_kl_term_still_acts(shop, tmp_path):
    curves = json.loads(
        (train_in_process(shop, tmp_path / "model", *QUICK, "max_steps=5") / "curves.json").read_text()
    )
    assert {stage: curve[-1]["step"] for stage, curve in curves.items()} == dict.fromkeys(
        ("history", "lightgcn", "prior_lightgcn", "giant"), 5
    )
    last = curves["giant"][-1]
    assert last["train_loss"] > last["train_rating"] + last["train_kl"]


def test_a_table_starts_the_same_however_it_is_cut(monkeypatch, device):
    monkeypatch.setattr(shards, "_ROWS_PER_DRAW", 7)

    def part(rows, columns):
        return shards.initial_table(
            lambda table, random: table.normal_(generator=random), (30, 5), (rows, columns), 3, World(device)
        )

    whole = part(slice(None), slice(None))
    assert len(whole.unique()) == 150
    for rows in (slice(0, 7), slice(3, 4), slice(5, 30), slice(9, 9)):
        assert torch.equal(part(rows, slice(1, 4)), whole[rows, 1:4])
