"""Learning under a robust loss: a sparse error map e takes up the shifts that do not fit the label.

Minimises J(α, e) = ‖Kα + e - y‖² + λ αᵀKα + τ ℓ(e) by turns. Each loss is its error step,
argmin_e ‖e - q‖² + τ ℓ(e), on misfits q of shape (n, N, N).
"""

from collections.abc import Callable

import torch
import torch.nn.functional as F
from torch import Tensor

RIDGE = 1e-4

Loss = Callable[[Tensor, float], Tensor]


def l1(misfit: Tensor, tau: float) -> Tensor:
    """ℓ(e) = Σ|e|."""
    return F.softshrink(misfit, tau / 2)


def elastic_net(misfit: Tensor, tau: float) -> Tensor:
    """ℓ(e) = ½Σ|e| + ½Σe²."""
    return F.softshrink(misfit, tau / 4).mul_(2 / (2 + tau))


def l21(misfit: Tensor, tau: float) -> Tensor:
    """ℓ(e) = Σ ‖column of e‖."""
    lengths = torch.linalg.vector_norm(misfit, dim=1, keepdim=True).clamp_min_(tau / 2)
    return torch.addcdiv(misfit, misfit, lengths, value=-tau / 2)


def error_map(kernel: Tensor, label: Tensor, loss: Loss, tau: float, iterations: int) -> Tensor:
    """ê after alternating from e = 0, for real k̂ and ŷ of shape (n, N, N/2 + 1).

    The filter step α̂ = (ŷ - ê) / (k̂ + λ) is folded into the misfit, q̂ = ŷ - α̂k̂. The count of iterations is part
    of the method: run to convergence with a small τ, e swallows the label's peak.
    """
    fitted = kernel / (kernel + RIDGE)
    plain_misfit = label * (1 - fitted)
    error = torch.zeros_like(plain_misfit)
    for _ in range(iterations):
        error = torch.fft.rfft2(loss(torch.fft.irfft2(torch.addcmul(plain_misfit, fitted, error)), tau))
    return error
