import torch
import torch.nn.functional as F

from benchmarks.untrained import resnet_tensors
from keepsight_trackers.features.resnet import ResNet
from tests.trackers.tracking import FRAMES


def test_the_folded_network_equals_the_textbook_one():
    tensors, patch = resnet_tensors(), torch.from_numpy(FRAMES[0][None, :64, :64])

    def layer(x, convolution, norm, stride, padding):
        x = F.conv2d(x, tensors[f"{convolution}.weight"], stride=stride, padding=padding)
        return F.batch_norm(x, *(tensors[f"{norm}.{key}"] for key in ("running_mean", "running_var", "weight", "bias")))

    rgb = (patch[..., [2, 1, 0]] / 255 - torch.tensor([0.485, 0.456, 0.406])) / torch.tensor([0.229, 0.224, 0.225])
    stem = layer(rgb.permute(0, 3, 1, 2), "conv1", "bn1", 2, 3).relu()
    x = F.max_pool2d(stem, 3, 2, 1)
    for block, stride in {"1.0": 1, "1.1": 1, "2.0": 2, "2.1": 1}.items():
        at = f"layer{block}"
        skip = x if stride == 1 else layer(x, f"{at}.downsample.0", f"{at}.downsample.1", 2, 0)
        inner = layer(x, f"{at}.conv1", f"{at}.bn1", stride, 1).relu()
        x = (layer(inner, f"{at}.conv2", f"{at}.bn2", 1, 1) + skip).relu()
    torch.testing.assert_close(ResNet(tensors)(patch), (F.avg_pool2d(stem, 2), x), atol=1e-3, rtol=1e-3)
