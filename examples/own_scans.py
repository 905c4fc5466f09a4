"""A factory for a MONAI network that was trained with its own loader, and that also takes age and sex.

elsewise inspect examples/own_scans.py:build train.csv --weights net.safetensors --context age,sex=F:0/M:1
"""

from monai import transforms
from monai.networks.nets import DenseNet121
from torch import nn

import elsewise as ew


class WithAgeAndSex(nn.Module):
    def __init__(self):
        super().__init__()
        self.scans = DenseNet121(spatial_dims=3, in_channels=1, out_channels=3)
        self.person = nn.Linear(2, 3)

    def forward(self, scans, columns):
        # The columns come as they are in the manifest, so scale them here as in training.
        return self.scans(scans) + self.person(columns / columns.new_tensor([100, 1]))


def build():
    # These must be the steps of training, less those that are random. The result carries its affine.
    load = transforms.Compose(
        [
            transforms.LoadImage(ensure_channel_first=True),
            transforms.Orientation("RAS"),
            transforms.Resize((64, 64, 64)),
            transforms.ScaleIntensity(),
        ]
    )
    return ew.Classifier(WithAgeAndSex(), classes=["CN", "MCI", "AD"], load=load)
