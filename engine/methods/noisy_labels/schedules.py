"""What changes from epoch to epoch. Epochs count from 0."""

RAMP_EPOCHS = 10
DECAY_FROM = 80 / 300


def remember_rate(epoch: int, tau: float) -> float:
    """Eq. 7: R = 1 − min(τ·T_k/T, τ), where T_k = `epoch` + 1 and T = 10."""
    return 1 - tau * min((epoch + 1) / RAMP_EPOCHS, 1)


def lr_factor(epoch: int, epochs: int) -> float:
    """1 for the first 80/300 of the epochs, then falling linearly to reach 0 after the last."""
    return min(1, (1 - epoch / epochs) / (1 - DECAY_FROM))
