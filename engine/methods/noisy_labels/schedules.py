"""What changes from epoch to epoch. Epochs count from 0."""

RAMP_EPOCHS = 10
BETA1 = 0.9


def remember_rate(epoch: int, tau: float) -> float:
    """Eq. 7: R = 1 − min(τ·T_k/T, τ), where T_k = `epoch` + 1 and T = 10."""
    return 1 - tau * min((epoch + 1) / RAMP_EPOCHS, 1)


def lr_factor(epoch: int, epochs: int, decay_from: float) -> float:
    """1 for a share `decay_from` of the epochs, then falling linearly to 0 after the last."""
    return min(1, (1 - epoch / epochs) / (1 - decay_from))


def beta1(epoch: int, epochs: int, decay_from: float, decay_beta1: float) -> float:
    """Adam's β₁, which changes when the learning rate starts to fall."""
    return BETA1 if epoch / epochs < decay_from else decay_beta1
