"""The history model against a plain version, and what it learns."""

import numpy as np
import pandas as pd
import pytest
import torch

import giant_dist
from benchmarks.plain_history import PlainHistory, padded
from giant_dist.data.histories import Histories
from giant_dist.data.interactions import NO_TIME
from giant_dist.data.ragged import Ragged
from giant_dist.distributed.world import World
from giant_dist.models.history.inputs import GAP_BOUNDS, comparable
from giant_dist.models.history.retriever import load_retriever
from giant_dist.models.history.task import HistoryTask
from giant_dist.models.item_text import fit_item_text
from giant_dist.scoring.query import Query
from tests.support import context_of

DAY = 86_400


@pytest.fixture
def task(shop, tmp_path, device):
    settings = ("model=history", "precision=float64", "dim=8", "length=5", "negatives=30", "batch_size=64")
    context = context_of(shop, tmp_path, *settings, world=World(device))
    task = HistoryTask(context, fit_item_text(context))
    with torch.no_grad():
        for parameter in task.model.parameters():
            parameter.copy_(torch.randn(parameter.shape, generator=torch.Generator().manual_seed(0)))
    task.model.eval()
    return task


def test_its_loss_and_gradients_equal_the_plain_versions(task):
    ours, batch = task.model, task.batch(3)
    plain = PlainHistory(ours.text, task._settings).to(ours.text).eval()
    plain.load_state_dict({name.removesuffix(".weight"): value for name, value in ours.state_dict().items()})
    losses = ours(batch)["loss"], plain(*padded(batch, 5)).mean()
    torch.testing.assert_close(*losses)
    for loss in losses:
        loss.backward()
    for name, parameter in ours.named_parameters():
        torch.testing.assert_close(
            parameter.grad.to_dense(), getattr(plain, name.removesuffix(".weight")).grad
        )


def test_it_is_served_as_it_was_trained(task):
    batch, retriever = (
        task.batch(0),
        load_retriever(task.small_arrays() | {"item_vectors": task.item_vectors()}),
    )
    expected = task.model.user_vectors(task.model.item_vectors(batch.route.rows), batch)
    splits = task._context.splits
    whole = splits.histories().without_dislikes(splits.scale.dislike_below)
    for row, entry in enumerate(task._targets.cpu().numpy()[task.order.places_of(0)][:20]):
        span = slice(whole.items.offsets[whole.items.owners[entry]], entry)
        items = Ragged(whole.items.values[span], np.array([0, span.stop - span.start]))
        histories = Histories(items, whole.times[span], whole.ratings[span])
        served = retriever.vectors(Query(np.array([-1]), histories, np.zeros(1), items))
        np.testing.assert_allclose(served[0, :-1], expected[row].detach().cpu(), atol=1e-9)


def test_an_event_without_a_time_has_a_class_of_its_own():
    times = comparable(np.array([NO_TIME, 0, 9000 * DAY - DAY, 9000 * DAY - 5, 9000 * DAY]))
    assert np.searchsorted(GAP_BOUNDS, times[-1] - times, side="right").tolist() == [17, 16, 5, 1, 0]


def test_an_item_leaves_a_history_with_its_latest_rating():
    items, ratings = np.array([1, 2, 1, 3, 2, 1, 3]), np.array([5, 1, 1, np.nan, 5, np.nan, 4])
    histories = Histories(Ragged(items, np.array([0, 6, 7])), np.arange(7), ratings)
    kept = histories.without_dislikes(3).items
    assert (kept[0].tolist(), kept[1].tolist()) == ([2, 3, 2], [3])


@pytest.mark.parametrize("model", ["history", "follows", "boosted"])
def test_it_learns_which_item_comes_next(model):
    """People read a ring of books from any point. Only the order tells the next book from the one before."""
    rows = [(user, f"b{(user + n) % 40}", (user + n) * DAY) for user in range(300) for n in range(6)]
    frame = pd.DataFrame(rows, columns=["user_id", "item_id", "timestamp"])
    fitted = giant_dist.fit(frame, model=model, split="leave-last", progress=False)
    assert fitted.recommend([7, 100], 1).item_id.tolist() == ["b13", "b26"]
