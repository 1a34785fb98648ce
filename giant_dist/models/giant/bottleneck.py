"""The information bottleneck between a text vector and the k latent dimensions, which are the topics."""

import torch
from torch import Tensor, nn
from torch.nn.functional import cosine_similarity, softplus

from giant_dist.models.giant.batch import NetworkInputs, TextBatch
from giant_dist.models.giant.settings import GiantSettings

Terms = dict[str, tuple[float | Tensor, Tensor]]
"""Terms of the loss by their names, each after its weight."""


def kl_annealing(step: int, steps: int, cycles: int) -> float:
    """Return lambda, which is 0 for half of each cycle, rises from 0.5 to 1 over a quarter, and stays 1."""
    progress = ((step + 1) * cycles - 1) % steps / steps + 1 / steps
    return 0.0 if progress <= 0.5 else min(1.0, 2 * progress - 0.5)


class Decoder(nn.Module):
    """Reconstructs the text vector from z."""

    def __init__(self, dim: int, settings: GiantSettings) -> None:
        super().__init__()
        self.settings, self.layer = settings, nn.Linear(settings.k, dim)

    def forward(self, z: Tensor, text: Tensor, batch: TextBatch) -> Terms:
        """Return the reconstruction error of Eq. 10."""
        decoded, target = self.layer(z).relu(), text.detach()
        if self.settings.reconstruction == "cosine":
            errors = 1 - cosine_similarity(decoded, target, eps=1e-3)
        else:
            errors = (decoded - target).square().mean(1)
        return {"reconstruction": (self.settings.reconstruction_weight, errors.sum() * batch.weight)}


class Bottleneck(nn.Module):
    """A plain layer, with no term of its own in the loss."""

    def __init__(self, encoder: nn.Linear, inputs: NetworkInputs, settings: GiantSettings) -> None:
        super().__init__()
        self.settings, self.encoder = settings, encoder

    def mean(self, text: Tensor, shift: Tensor | float = 0.0) -> Tensor:
        """Return the mean of z, whose largest dimension is the topic. [queries, dim] -> [queries, k]"""
        return (self.encoder(text) + shift).relu()

    def forward(self, text: Tensor, shift: Tensor, batch: TextBatch) -> tuple[Tensor, Terms]:
        """Return z, and the terms that shape it."""
        return self.mean(text, shift), {}


class VariationalBottleneck(Bottleneck):
    """Samples z around its mean. A subclass's `divergence` pulls it towards a prior."""

    def __init__(self, encoder: nn.Linear, inputs: NetworkInputs, settings: GiantSettings) -> None:
        super().__init__(encoder, inputs, settings)
        self.decoder = Decoder(encoder.in_features, settings)
        self.deviation = nn.Linear(encoder.in_features, settings.k)
        nn.init.constant_(self.deviation.bias, -3)

    def divergence(self, mean: Tensor, deviation: Tensor, z: Tensor, batch: TextBatch) -> Tensor:
        """Return the divergence from the prior, summed over the queries."""
        raise NotImplementedError

    def forward(self, text: Tensor, shift: Tensor, batch: TextBatch) -> tuple[Tensor, Terms]:
        mean, deviation = self.mean(text, shift), self.settings.min_deviation + softplus(self.deviation(text))
        z = mean + deviation * batch.noise
        kl = self.divergence(mean, deviation, z, batch) * batch.weight
        return z, self.decoder(z, text, batch) | {"kl": (self.settings.beta * batch.kl_weight, kl)}


class GeometricBottleneck(VariationalBottleneck):
    """GIANT's bottleneck, whose prior is each node's distribution over the graph's clusters."""

    centroids: Tensor

    def __init__(self, encoder: nn.Linear, inputs: NetworkInputs, settings: GiantSettings) -> None:
        super().__init__(encoder, inputs, settings)
        self.register_buffer("centroids", inputs.centroids, persistent=False)
        # Phi of Eq. 8 is one positive scale, so that the largest dimension of z names the cluster.
        self.log_phi = nn.Parameter(torch.tensor(3.2))
        if settings.centroid_weight:
            with torch.no_grad():
                encoder.weight.copy_(inputs.centroids)

    def divergence(self, mean: Tensor, deviation: Tensor, z: Tensor, batch: TextBatch) -> Tensor:
        """Return Eq. 9, over the nodes that have edges."""
        log_eta = (z * self.log_phi.exp() / self.settings.tau).log_softmax(1)  # Eq. 8
        return ((log_eta.exp() * (log_eta - batch.log_prior)).sum(1) * batch.has_prior).sum()

    def forward(self, text: Tensor, shift: Tensor, batch: TextBatch) -> tuple[Tensor, Terms]:
        z, terms = super().forward(text, shift, batch)
        centroid = (self.encoder.weight - self.centroids).square().sum()  # Eq. 7
        return z, terms | {"centroid": (self.settings.centroid_weight * batch.centroid_weight, centroid)}
