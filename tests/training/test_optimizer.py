import copy

import torch
from torch import nn

from giant_dist.parallel.world import World
from giant_dist.training.optimizer import Adam


def test_equals_torchs_adam_on_the_rows_used_and_leaves_the_others(device):
    torch.manual_seed(0)
    model = nn.Sequential(nn.Embedding(6, 3, sparse=True), nn.Linear(3, 1)).to(device, torch.float64)
    plain, start = copy.deepcopy(model), model[0].weight.detach().clone()
    plain[0].sparse = False
    ours, theirs = (
        Adam(model, 0.1, World(device)),
        torch.optim.Adam(plain.parameters(), 0.05, weight_decay=0.1),
    )
    used = torch.tensor([4, 1, 2], device=device)
    for number in range(1, 6):
        for each in (model, plain):
            each(used).square().sum().backward()
        ours.step(number, 0.05)
        theirs.step()
        theirs.zero_grad()
    torch.testing.assert_close(model[1].state_dict(), plain[1].state_dict())
    torch.testing.assert_close(model[0].weight[used], plain[0].weight[used])
    assert torch.equal(model[0].weight[[0, 3, 5]], start[[0, 3, 5]])
