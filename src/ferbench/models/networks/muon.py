"""Muon (Jordan et al. 2024): orthogonalised momentum, which updates all directions equally.

PyTorch's implementation accepts only matrices and always computes in bfloat16, which most CPUs must
emulate.
"""

from collections.abc import Iterable
from typing import Any

import torch

_MOMENTUM = 0.9
_NEWTON_SCHULZ_COEFFICIENTS = (3.4445, -4.775, 2.0315)


def orthogonalize_matrix(matrix: torch.Tensor) -> torch.Tensor:
    """Return `matrix` with every singular value brought near 1, by Newton-Schulz iteration."""
    if matrix.shape[0] > matrix.shape[1]:
        return orthogonalize_matrix(matrix.T).T
    a, b, c = _NEWTON_SCHULZ_COEFFICIENTS
    matrix = matrix / (matrix.norm() + 1e-7)
    for _ in range(4):
        gram = matrix @ matrix.T
        matrix = torch.addmm(matrix, torch.addmm(gram, gram, gram, beta=b, alpha=c), matrix, beta=a)
    return matrix


class Muon(torch.optim.Optimizer):
    """An optimiser for convolution filters that are followed by batch normalisation.

    Parameters
    ----------
    filters
        4-D weight tensors. Each keeps its norm.
    lr
        Approximate rotation of a tensor per step, in radians.
    """

    def __init__(self, filters: Iterable[torch.nn.Parameter], lr: float) -> None:
        super().__init__(filters, {"lr": lr})

    @torch.no_grad()
    def step(self, closure: Any = None) -> Any:
        """Update the filters from their gradients. `closure` is ignored."""
        group = self.param_groups[0]
        for weight in group["params"]:
            state = self.state[weight]
            if "momentum" not in state:
                state["momentum"] = torch.zeros_like(weight)
            nesterov_gradient = weight.grad.add(
                state["momentum"].mul_(_MOMENTUM).add_(weight.grad), alpha=_MOMENTUM
            )
            rows = nesterov_gradient.permute(0, 2, 3, 1)
            update = orthogonalize_matrix(rows.flatten(1)).reshape(rows.shape).permute(0, 3, 1, 2)
            norm = weight.norm()
            weight.sub_(
                update * (group["lr"] * norm / min(len(rows), rows[0].numel()) ** 0.5).view(1)
            )
            weight.mul_(norm / weight.norm())
