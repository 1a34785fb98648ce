"""GIANT: Explainable Recommender with Geometric Information Bottleneck."""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor, nn
from torch.nn.functional import normalize, softplus

from giant_dist.config import GiantConfig
from giant_dist.data.profiles import ProfileBatch
from giant_dist.models.review_encoder import ReviewEncoder, row_table
from giant_dist.models.scoring import interaction

CENTRE_MOMENTUM = 0.2


@dataclass(frozen=True)
class PairBatch:
    """Training pairs. Their queries are the users, then the items."""

    profiles: ProfileBatch
    collect: Callable[[Tensor], Tensor]
    """From the pooled `profiles` to each query's text vector, from whichever worker pooled it."""
    id_rows: Tensor  # distinct rows of the model's ID table
    spread: Callable[[Tensor], Tensor]
    """From the values of `id_rows` to each query's, [2 * pairs, id_dim], from whichever worker has them."""
    target: Tensor | None  # [pairs] the rating less its baseline; None in data without ratings
    log_prior: Tensor  # [2 * pairs, k]
    has_prior: Tensor  # [2 * pairs] false for a node without edges
    noise: Tensor  # [2 * pairs, k]
    kl_weight: float
    centroid_weight: float
    head_penalty: float
    weight: float
    """Turns a sum over these pairs into this worker's part of the global batch's mean."""
    pool: Callable[[Tensor], Tensor]
    """Averages a tensor over the workers that share the global batch, differentiably."""


def kl_annealing(step: int, steps: int, cycles: int) -> float:
    """Lambda: 0 for half of each cycle, from 0.5 to 1 over a quarter, then 1."""
    progress = ((step + 1) * cycles - 1) % steps / steps + 1 / steps
    return 0.0 if progress <= 0.5 else min(1.0, 2 * progress - 0.5)


class Giant(nn.Module):
    centroids: Tensor
    centre: Tensor

    def __init__(
        self, words: int, ids: Tensor, centroids: Tensor, config: GiantConfig, bfloat16: bool
    ) -> None:
        super().__init__()
        self.config = config
        self.text = ReviewEncoder(words, config, bfloat16)
        k, dim = centroids.shape
        self.register_buffer("centroids", centroids, persistent=False)
        self.register_buffer("centre", torch.zeros(dim))
        self.encoder = nn.Linear(dim, k)
        self.deviation = nn.Linear(dim, k)
        self.decoder = nn.Sequential(nn.Linear(k, dim), nn.ReLU())
        # Phi of Eq. 8 is one positive scale, so that the largest dimension of z names the cluster.
        self.log_phi = nn.Parameter(torch.tensor(2.0))
        self.ids = row_table(ids)
        # W_u, then W_i.
        self.to_factors = nn.ModuleList(nn.Linear(k, config.id_dim, bias=False) for _ in range(2))
        self.id_bias = nn.Linear(config.id_dim, 1)
        self.head = nn.Parameter(torch.zeros(config.id_dim))
        with torch.no_grad():
            self.encoder.weight.copy_(centroids)
            self.encoder.bias.fill_(0.5)
            for side in self.to_factors.parameters():
                side.mul_(4)  # The interaction is a product of three weights, and small ones start slowly.
            self.deviation.bias.fill_(-3)
            self.id_bias.weight.zero_()
            self.id_bias.bias.zero_()

    def standardise(self, text: Tensor, pool: Callable[[Tensor], Tensor] | None = None) -> Tensor:
        """Centre text vectors and put them on the unit sphere, where the centroids are. Zero stays zero.

        Max pooling gives all reviews a large common part. Left in, it sends every node to one cluster, and
        it grows without bound as Eq. 10 chases its own target. Training (with `pool`) centres on the
        global batch, and inference on the running mean.
        """
        if not self.config.standardise:
            return text
        present = text.detach().sum(1, keepdim=True) > 0  # No part of a text vector is negative.
        centre = self.centre
        if pool:
            totals = pool(torch.cat([text.sum(0), present.sum(0)]))
            centre = totals[:-1] / totals[-1].clamp(min=1e-6)
            self.centre.lerp_(centre.detach(), CENTRE_MOMENTUM)
        return normalize(text - centre, eps=1e-3) * present

    def latent(self, text: Tensor) -> Tensor:
        """The mean of z, [queries, k]. Its largest dimension is the cluster."""
        return self.encoder(self.standardise(text)).relu()

    def factors(self, z: Tensor, ids: Tensor, users: int) -> tuple[Tensor, Tensor]:
        """Zeta [queries, id_dim] and the bias [queries], where the first `users` queries are users."""
        of_users, of_items = z.split([users, len(z) - users])
        topics = torch.cat([self.to_factors[0](of_users), self.to_factors[1](of_items)])
        # Tuned biases are already as large as the data supports; learning more undoes their shrinkage.
        return topics + ids, self.id_bias(ids)[:, 0] * (not self.config.residual)

    def rate(self, z: Tensor, ids: Tensor) -> Tensor:
        """What is added to each pair's baseline. Users, then items, [2 * pairs, ...] -> [pairs]"""
        factors, bias = (part.unflatten(0, (2, len(z) // 2)) for part in self.factors(z, ids, len(z) // 2))
        return interaction(factors[0], factors[1], self.head) + bias.sum(0)

    def forward(self, batch: PairBatch) -> dict[str, Tensor]:
        """Eq. 11 and its four terms."""
        config = self.config
        text = self.standardise(batch.collect(self.text(batch.profiles)), batch.pool)
        z = self.encoder(text).relu() + (config.min_deviation + softplus(self.deviation(text))) * batch.noise

        ids = batch.spread(self.ids(batch.id_rows))  # Epsilon
        predicted = self.rate(z, ids)
        rating = (predicted - (predicted if batch.target is None else batch.target)).square().sum()
        reconstruction = (self.decoder(z) - text.detach()).square().mean(1).sum()  # Eq. 10
        log_eta = (z * self.log_phi.exp() / config.tau).log_softmax(1)  # Eq. 8
        kl = ((log_eta.exp() * (log_eta - batch.log_prior)).sum(1) * batch.has_prior).sum()  # Eq. 9
        centroid = (self.encoder.weight - self.centroids).square().sum()  # Eq. 7

        rating, reconstruction, kl = rating * batch.weight, reconstruction * batch.weight, kl * batch.weight
        loss = (
            rating
            + config.reconstruction_weight * reconstruction
            + config.beta * batch.kl_weight * kl
            + config.centroid_weight * batch.centroid_weight * centroid
            + batch.head_penalty * self.head.square().sum()
            + config.id_l2 * batch.weight * ids.square().sum()
        )
        return {
            "loss": loss,
            "rating": rating,
            "reconstruction": reconstruction,
            "kl": kl,
            "centroid": centroid,
        }
