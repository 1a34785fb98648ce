import torch

from giant_dist.ops.random_masks import dropout_mask, hashes


def test_the_cpus_kernel_keeps_the_values_that_a_gpus_operators_do():
    rows, columns = torch.randint(-(2**63), 2**63 - 1, (2, 200), generator=torch.Generator().manual_seed(0))
    expected = (hashes(rows, columns) >= -(2**62)) / 0.75
    torch.testing.assert_close(dropout_mask(rows, columns, 0.25, torch.float32), expected)
