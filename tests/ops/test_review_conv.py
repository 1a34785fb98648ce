import pytest
import torch

from giant_dist.ops import review_conv
from giant_dist.ops.ragged import gather_tokens, offsets_of, renumber_on_device

LENGTHS = [0, 1, 2, 3, 4, 0, 15, 16, 17, 18, 70, 1]


def dense(table, tokens, offsets, widths):
    padded_table = torch.cat([table, table.new_zeros(1, *table.shape[1:])])
    reviews = []
    for review in tokens.long().tensor_split(offsets[1:-1].cpu()):
        outputs = []
        for slot, width in enumerate(widths):
            padded = torch.nn.functional.pad(review, (0, max(width - len(review), 0)), value=len(table))
            taps = sum(widths[:slot]) + torch.arange(width, device=table.device)
            outputs.append(padded_table[padded.unfold(0, width, 1), taps].sum(1).max(0).values)
        reviews.append(torch.stack(outputs))
    return torch.stack(reviews)


def check(device, dtype, widths, filters, lengths=LENGTHS, words=9, bfloat16=False):
    torch.manual_seed(0)
    table = torch.randn(words, sum(widths), filters, dtype=dtype, device=device, requires_grad=True)
    tokens = torch.randint(words, (sum(lengths),), dtype=torch.int32, device=device)
    offsets = offsets_of(torch.tensor(lengths, device=device))
    rounded = table + (table.bfloat16() - table).detach() if bfloat16 else table
    fast = review_conv.conv_max(table, tokens, offsets, widths, bfloat16)
    plain = dense(rounded, tokens, offsets, widths)
    upstream = torch.randn_like(plain) * (torch.rand_like(plain) > 0.3)
    torch.testing.assert_close(fast, plain)
    torch.testing.assert_close(*(torch.autograd.grad(out, table, upstream) for out in (fast, plain)))


@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("widths", "filters"), [((2, 3), 32), ((1, 4), 5), ((2, 3), 21)])
def test_equals_dense_in_values_and_gradients(device, dtype, widths, filters):
    check(device, dtype, widths, filters)


def test_equals_dense_when_the_work_is_shared_by_threads(device):
    check(device, torch.float64, (2, 3), 32, [0, 60_000, 0, 1, *[400] * 200, 0], words=5000)


def test_bfloat16_rounds_the_table_and_nothing_else(device):
    check(device, torch.float32, (2, 3), 32, bfloat16=True)


def test_only_empty_reviews(device):
    check(device, torch.float32, (2, 3), 32, [0, 0])


@pytest.mark.skipif(torch.cuda.is_available(), reason="the kernels run on the GPU itself")
@pytest.mark.parametrize("dtype", [torch.float32, torch.float64])
@pytest.mark.parametrize(("widths", "filters"), [((2, 3), 32), ((1, 4), 5)])
def test_triton_kernels_equal_dense_in_the_interpreter(monkeypatch, dtype, widths, filters):
    kernels = pytest.importorskip("giant_dist.ops.review_conv_triton")
    monkeypatch.setattr(review_conv, "kernels_for", lambda *_: kernels)
    check(torch.device("cpu"), dtype, widths, filters)
    check(torch.device("cpu"), dtype, widths, filters, [0, 2, 20], bfloat16=True)


def test_gathered_tokens_are_the_stores_even_above_32767_with_rare_words_as_one(device):
    words = torch.tensor([65_534, 7, 40_000, 7, 0, 32_768, 9])
    store = words.to(torch.uint16).view(torch.int16).to(device)
    starts, lengths = torch.tensor([[4, 2, 0], [2, 0, 4]], device=device)
    distinct, tokens, offsets = gather_tokens(store, starts, lengths, rare=65_000)
    assert distinct.tolist() == [0, 7, 32_768, 40_000, 65_000]
    assert distinct[tokens].tolist() == [0, 32_768, 65_000, 7, 40_000, 7]
    assert offsets.tolist() == [0, 2, 2, 6]
    torch.testing.assert_close(renumber_on_device(store, starts, lengths, 65_000), (distinct, tokens))
