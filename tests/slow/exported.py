"""Small torch models that an export or a runtime gets wrong. Each `source_NAME` is for --source."""

import torch
from torch import nn
from torch.nn import functional as F


class SamePadding(nn.Module):
    """Its pads are Python's integers, so a tracer keeps those of its example."""

    def __init__(self):
        super().__init__()
        self.conv = nn.Conv2d(3, 4, 3, 2)

    def forward(self, x):
        top, left = (int(n) % 2 for n in x.shape[2:])
        return self.conv(F.pad(x, [left, 1, top, 1]))


class UnpaddedSkip(nn.Module):
    def __init__(self):
        super().__init__()
        self.down = nn.Conv2d(3, 4, 3, 2, 1)
        self.up = nn.ConvTranspose2d(4, 3, 3, 2, 1, 1)

    def forward(self, x):
        return torch.cat([x, self.up(self.down(x))], 1)


torch.manual_seed(0)
MODELS = {
    "baked": SamePadding(),
    "skip": UnpaddedSkip(),
    "decoder": nn.Sequential(
        nn.Conv2d(3, 16, 3, 2, 1), nn.ReLU(), nn.ZeroPad2d(1), nn.ConvTranspose2d(16, 8, 3, 2, 1)
    ),
    "ceil_pool": nn.Sequential(nn.Conv2d(3, 4, 3, 1, 1), nn.MaxPool2d(2, 2, 1, ceil_mode=True)),
    "circular": nn.Conv2d(3, 4, 3, padding=1, padding_mode="circular"),
}


def _source(model):
    return lambda inputs: model(torch.from_numpy(inputs["x"]))


globals().update({f"source_{name}": _source(model) for name, model in MODELS.items()})


def export(name, path):
    example = (torch.zeros(1, 3, 64, 64),)
    axes = {"x": {2: "h", 3: "w"}}
    options = {"dynamo": False, "opset_version": 17, "input_names": ["x"], "dynamic_axes": axes}
    torch.onnx.export(MODELS[name], example, path, **options)
