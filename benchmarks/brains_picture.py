"""Draw the manual's picture of simulated brains: python benchmarks/brains_picture.py docs/brains.png"""

import sys

import torch
from PIL import Image, ImageDraw

import elsewise as ew
from brains import Study
from elsewise.datasets.anatomy import Anatomy
from elsewise.datasets.brains import Brains

ROWS = {"staged": "AD to CN", "one-sided": "one-sided", "lesions": "a lesion"}
COLUMNS = ("scan", "counterfactual", "map", "true map", "class means")
ZOOM, MARGIN, FULL_COLOUR = 4, 22, 0.25


def signed(values):
    """Orange where it gets brighter, and blue where darker."""
    share = (values / FULL_COLOUR).clamp(-1, 1)[..., None]
    colour = torch.where(share > 0, torch.tensor([0.85, 0.35, 0.0]), torch.tensor([0.1, 0.35, 0.7]))
    return torch.ones(3).lerp(colour, share.abs())


def row_of(disease, anatomy):
    study = Study(Brains(disease, anatomy=anatomy), disease, 0)
    answer = ew.CounterfactualMaps(study.net).fit(study.scans).explain(study.noisy[-1, :1], 0)
    true = study.clean[0, 0, 0] - study.clean[-1, 0, 0]
    means = study.scans[study.stages == 0].mean(0) - study.scans[study.stages == study.stages.max()].mean(0)
    level = int(true.square().sum((0, 1)).argmax())
    scans = [volume[0, 0, :, :, level, None].expand(-1, -1, 3) for volume in (answer.inputs, answer.counterfactuals)]
    maps = [signed(volume[:, :, level]) for volume in (answer.maps[0, 0], true, means[0])]
    return torch.cat([tile.transpose(0, 1).flip(0) for tile in scans + maps], 1)


if __name__ == "__main__":
    anatomy = Anatomy.mni152()
    tiles = Image.fromarray((255 * torch.cat([row_of(disease, anatomy) for disease in ROWS])).byte().numpy())
    width, height = ZOOM * tiles.width, ZOOM * tiles.height
    picture = Image.new("RGB", (width, height + MARGIN), "white")
    picture.paste(tiles.resize((width, height), Image.Resampling.BICUBIC), (0, MARGIN))
    pen = ImageDraw.Draw(picture)
    for column, title in enumerate(COLUMNS):
        pen.text(((column + 0.5) * width / len(COLUMNS), MARGIN / 2), title, "black", anchor="mm", font_size=15)
    for row, title in enumerate(ROWS.values()):
        top = MARGIN + row * height / len(ROWS)
        pen.text((3, top + 2), title, "white", font_size=12)
        pen.text((3, top + height / len(ROWS) - 16), "L", "white", font_size=13)
    picture.save(sys.argv[1])
