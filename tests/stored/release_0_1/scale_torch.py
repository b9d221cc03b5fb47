import torch


def scale(x):
    return torch.where(x.isinf(), 0.0, x * 1.25)
