"""The architectures that are rebuilt, under their names in qualcomm/ai-hub-models (b61a009, BSD-3-Clause).

Variants and input shapes follow that project's model definitions, since its tables state some shapes wrongly.
Which are held out was settled before any was compiled. Do not move one across after seeing its error.
"""

from collections.abc import Mapping
from typing import Any, NamedTuple

_IMAGE, _VIDEO, _TOKENS = (1, 3, 224, 224), (1, 3, 16, 112, 112), (1, 384)


class Architecture(NamedTuple):
    name: str
    library: str  # torchvision, timm or transformers
    model: str  # the library's name for it
    quantised: tuple[str, ...] = ()  # the precisions, beside float, in which it ran wholly on the devices' NPUs
    shape: tuple[int, ...] = _IMAGE
    arguments: Mapping[str, Any] = {}

    @property
    def precisions(self) -> tuple[str, ...]:
        return ("float", *self.quantised)


_W8, _W16 = ("w8a8",), ("w8a16",)
_ONE_HEAD = {"aux_logits": False, "init_weights": False}

CALIBRATION = (
    Architecture("resnet18", "torchvision", "resnet18", _W8),
    Architecture("squeezenet1_1", "torchvision", "squeezenet1_1", _W8),
    Architecture("mobilenet_v2", "torchvision", "mobilenet_v2"),
    Architecture("mobilenet_v3_large", "torchvision", "mobilenet_v3_large", _W16),
    Architecture("googlenet", "torchvision", "googlenet", _W8, arguments=_ONE_HEAD),
    Architecture("regnet_y_800mf", "torchvision", "regnet_y_800mf", _W8),
    Architecture("efficientnet_b0", "torchvision", "efficientnet_b0", _W16),
    Architecture("efficientnet_b4", "torchvision", "efficientnet_b4"),
    Architecture("resnet101", "torchvision", "resnet101", _W8),
    Architecture("resnext50", "torchvision", "resnext50_32x4d", _W8),
    Architecture("dla102x", "timm", "dla102x", _W8),
    Architecture("convnext_tiny", "torchvision", "convnext_tiny", _W16),
    Architecture("levit", "timm", "levit_128s"),
    Architecture("resnet_3d", "torchvision", "r3d_18", _W8, _VIDEO),
    Architecture("fcn_resnet50", "torchvision", "fcn_resnet50", _W8, (1, 3, 520, 520), {"weights_backbone": None}),
    Architecture("distil_bert_base_uncased_hf", "transformers", "DistilBertForMaskedLM", _W16, _TOKENS),
    Architecture("vit", "torchvision", "vit_b_16", _W16),
)

HELD_OUT = (
    Architecture("mnasnet05", "torchvision", "mnasnet0_5", _W16),
    Architecture("mobilenet_v3_small", "torchvision", "mobilenet_v3_small"),
    Architecture("shufflenet_v2", "torchvision", "shufflenet_v2_x0_5", _W8),
    Architecture("inception_v3", "torchvision", "inception_v3", _W8, arguments=_ONE_HEAD),
    Architecture("resnet50", "torchvision", "resnet50", _W8),
    Architecture("wideresnet50", "torchvision", "wide_resnet50_2", _W8),
    Architecture("regnet", "torchvision", "regnet_x_3_2gf", _W8),
    Architecture("densenet121", "torchvision", "densenet121"),
    Architecture("efficientnet_v2_s", "torchvision", "efficientnet_v2_s", _W16),
    Architecture("efficientformer", "timm", "efficientformer_l1", _W16),
    Architecture("convnext_base", "torchvision", "convnext_base"),
    Architecture("resnet_2plus1d", "torchvision", "r2plus1d_18", _W8, _VIDEO),
    Architecture("beit", "timm", "beit_base_patch16_224"),
    Architecture("bert_base_uncased_hf", "transformers", "BertForMaskedLM", _W16, _TOKENS),
)
