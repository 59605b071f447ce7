"""A tiny encoder. `make_exports.py` exports it; the tests find their lines in this file."""

import torch
from torch import nn


class Mixer(nn.Module):
    def __init__(self):
        super().__init__()
        self.project = nn.Linear(8, 8)

    def forward(self, x):
        x = torch.tanh(self.project(x))
        return torch.acos(x)  # the NPU has no Acos


class Layer(nn.Module):
    def __init__(self):
        super().__init__()
        self.mix = Mixer()

    def forward(self, x):
        return x + self.mix(x)


class Head(nn.Module):
    def __init__(self, wrap):
        super().__init__()
        self.wrap = wrap
        self.score = nn.Linear(8, 4)

    def forward(self, x):
        x = self.score(x)
        if self.wrap:
            x = torch.fmod(x, 0.75)  # the bad op of a later commit
        return torch.sigmoid(x)


class Net(nn.Module):
    def __init__(self, gain=False, wrap=False):
        super().__init__()
        self.gain = nn.Parameter(torch.rand(8)) if gain else None
        self.layer = nn.ModuleList(Layer() for _ in range(3))
        self.head = Head(wrap)

    def forward(self, x):
        if self.gain is not None:
            x = x * torch.acos(self.gain)  # folded away, but it takes the first Acos's name
        for layer in self.layer:
            x = layer(x)
        return self.head(x)
