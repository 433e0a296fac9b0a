"""Where torch computes."""

import torch

from colonnade_common.errors import ConfigError


def checked_device(device: str) -> str:
    try:
        torch.zeros(1, device=device).cpu()
    except (RuntimeError, AssertionError, ImportError):
        raise ConfigError(
            f'torch cannot compute on device = "{device}" here. Set "cpu", or a GPU that it has.'
        ) from None
    return device
