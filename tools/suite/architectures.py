"""Public architectures and image transforms. Each is built from its definition, with no weights."""

import functools
from collections.abc import Callable

import timm
import torch
import torchvision
import transformers
from torchvision.transforms import v2

Program = Callable[[], object]  # it builds a model and runs it once

# Each with the side of its usual image.
_TORCHVISION = {
    "alexnet": 224,
    "vgg16": 224,
    "resnet50": 224,
    "resnext50_32x4d": 224,
    "densenet121": 224,
    "googlenet": 224,
    "inception_v3": 299,
    "squeezenet1_1": 224,
    "mobilenet_v2": 224,
    "mobilenet_v3_small": 224,
    "mnasnet1_0": 224,
    "shufflenet_v2_x1_0": 224,
    "efficientnet_b0": 224,
    "regnet_y_400mf": 224,
    "convnext_tiny": 224,
    "swin_t": 256,  # at this size its windows do not divide the image
    "deeplabv3_mobilenet_v3_large": 520,
}
_VIDEO = ("r3d_18", "r2plus1d_18", "s3d")
_TIMM = {
    "tf_efficientnet_b0": 224,
    "tf_mixnet_s": 224,
    "nasnetalarge": 331,
    "legacy_xception": 299,
    "resnetblur50": 224,
    "resnetv2_50x1_bit": 224,
    "darknet53": 256,
    "ghostnet_100": 224,
    "poolformer_s12": 224,
    "inception_next_tiny": 224,
    "mobilevit_xxs": 256,
    "halonet26t": 256,
    "volo_d1_224": 224,
}
_SECOND = 16_000  # samples of sound


def _zeros(*shape: int) -> torch.Tensor:
    return torch.zeros(shape)


def _on_no_device(build: Callable[[], torch.nn.Module], *shape: int) -> object:
    """On the meta device, tensors have shapes and no memory."""
    with torch.device("meta"):
        return build().eval()(_zeros(*shape))


def _from_torchvision(name: str, *shape: int) -> object:
    keywords: dict[str, object] = {}
    if name.startswith("deeplab"):
        keywords["weights_backbone"] = None
    if name in ("googlenet", "inception_v3"):
        keywords["init_weights"] = False
    if name.startswith("regnet"):  # it works out its widths with tensors
        return torchvision.models.get_model(name).eval()(_zeros(*shape))
    return _on_no_device(lambda: torchvision.models.get_model(name, **keywords), *shape)


def _from_timm(name: str, side: int) -> object:
    return timm.create_model(name).eval().to("meta")(_zeros(1, 3, side, side).to("meta"))


def _from_transformers(name: str, **config: object) -> torch.nn.Module:
    model = getattr(transformers, name)
    return model(model.config_class(**config)).eval()


def _encodec() -> object:
    model = _from_transformers("EncodecModel")
    return model.decoder(model.encoder(_zeros(1, 1, 24_000)))


def _dac() -> object:
    model = _from_transformers("DacModel").to("meta")
    return model.decoder(model.encoder(_zeros(1, 1, _SECOND).to("meta")))


def _whisper() -> object:
    mel = transformers.WhisperFeatureExtractor()(_zeros(_SECOND).numpy(), sampling_rate=_SECOND)
    model = _from_transformers("WhisperModel", encoder_layers=1, decoder_layers=1)
    return model.encoder(torch.tensor(mel.input_features[0])[None])


def _segformer() -> object:
    return _from_transformers("SegformerModel")(_zeros(1, 3, 512, 512))


_AUDIO: dict[str, Program] = {
    "whisper": _whisper,
    "encodec": _encodec,
    "dac": _dac,
    "wav2vec2": lambda: _from_transformers("Wav2Vec2Model", num_hidden_layers=1)(
        _zeros(1, _SECOND)
    ),
    "wav2vec2-conformer": lambda: _from_transformers("Wav2Vec2ConformerModel", num_hidden_layers=1)(
        _zeros(1, _SECOND)
    ),
    "hifi-gan": lambda: _from_transformers("SpeechT5HifiGan")(_zeros(1, 32, 80)),
    "univnet": lambda: _from_transformers("UnivNetModel")(_zeros(1, 32, 100)),
}


def _transformed(transform: Callable[..., object], height: int, width: int) -> object:
    return transform(torch.zeros((3, height, width)))


_PREPROCESSING = {
    # The usual augmentation of CIFAR's images.
    "random-crop": (v2.RandomCrop(32, padding=4, padding_mode="reflect"), 32, 32),
    "center-crop": (v2.CenterCrop(224), 167, 224),
    "letterbox": (v2.Pad([0, 80], fill=114), 480, 640),
    "gaussian-blur": (v2.GaussianBlur(5, sigma=1.0), 224, 224),
    "pad": (v2.Pad(2), 28, 28),  # as for LeNet, whose input is larger than an MNIST digit
}


def programs() -> dict[str, Program]:
    """By the name that the suite records."""
    found: dict[str, Program] = {}
    for name, side in _TORCHVISION.items():
        found[f"torchvision/{name}"] = functools.partial(_from_torchvision, name, 1, 3, side, side)
    for name in _VIDEO:
        found[f"torchvision/{name}"] = functools.partial(
            _from_torchvision, name, 1, 3, 16, 224, 224
        )
    for name, side in _TIMM.items():
        found[f"timm/{name}"] = functools.partial(_from_timm, name, side)
    found["transformers/segformer"] = _segformer
    for name, program in _AUDIO.items():
        found[f"transformers/{name}"] = program
    for name, arguments in _PREPROCESSING.items():
        found[f"transforms/{name}"] = functools.partial(_transformed, *arguments)
    return found
