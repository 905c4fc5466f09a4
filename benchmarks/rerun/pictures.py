"""Figures 4, 5 and S1, and examples for Table 1."""

import torch
from PIL import Image, ImageDraw, ImageFont

from elsewise.datasets.shapes import CLASSES

CELL, GAP, CAPTION, MARGIN = 84, 3, 15, 96


def signed(maps, scale=1.0):
    """Show maps in their own colours, with no change as mid-grey."""
    return maps / (2 * scale) + 0.5


def sheet(rows):
    """Draw rows, each a title with its pictures and their captions."""
    width = MARGIN + max(len(pictures) for _, pictures, _ in rows) * (CELL + GAP)
    page = Image.new("RGB", (width, sum(CELL + GAP + CAPTION * bool(captions) for *_, captions in rows)), "white")
    pen, top = ImageDraw.Draw(page), 0
    for title, pictures, captions in rows:
        for column, caption in enumerate(captions):
            pen.text((MARGIN + column * (CELL + GAP), top + 1), caption, "black", ImageFont.load_default(11))
        top += CAPTION * bool(captions)
        pen.text((4, top + CELL // 3), title, "black", ImageFont.load_default(12))
        for column, picture in enumerate(pictures):
            pixels = (255 * picture.clamp(0, 1)).round().byte().expand(3, -1, -1).permute(1, 2, 0).numpy()
            cell = Image.fromarray(pixels).resize((CELL, CELL), Image.Resampling.BICUBIC)
            page.paste(cell, (MARGIN + column * (CELL + GAP), top))
        top += CELL + GAP
    return page


def stacked(pages):
    """Put named sheets under one another."""
    size = max(page.width for page in pages.values()), sum(page.height + 28 for page in pages.values())
    whole, top = Image.new("RGB", size, "white"), 0
    for name, page in pages.items():
        ImageDraw.Draw(whole).text((4, top + 6), name, "black", ImageFont.load_default(16))
        whole.paste(page, (0, top + 28))
        top += page.height + 28
    return whole


def generated(maps, image, mixtures):
    """Return the generator's own answers. `explain` would leave an image alone where it has the target already."""
    with maps.sitting(image.expand(len(mixtures), *image.shape)) as sitting:
        return next(sitting.answers(maps.questions(mixtures, len(mixtures)), plain=True))


def as_every_class(maps, images):
    """Figures 4 and 5. Above each counterfactual is the classifier's probability of its target."""
    rows, targets = [], list(maps.targets)
    for image in images:
        answer = generated(maps, image, torch.eye(len(maps.classes))[targets])
        captions = [f"{maps.classes[k]}: {row[k]:.2f}" for k, row in zip(targets, answer.probabilities_after)]
        rows.append(("counterfactual", [image, *answer.counterfactuals], ["input", *captions]))
        rows.append(("map", [torch.ones_like(image), *signed(answer.maps)], []))
    return sheet(rows)


def slides(maps, image):
    """Figure S1: the target slides from red to each other hue."""
    rows, shares, classes = [], torch.linspace(0, 1, 6), torch.eye(len(CLASSES))
    for target in maps.targets[1:]:
        answer = generated(maps, image, torch.lerp(classes[0], classes[target], shares[:, None]))
        captions = [f"{share:.0%} {CLASSES[target]}" for share in shares]
        rows += [("counterfactual", answer.counterfactuals, captions), ("map", signed(answer.maps), [])]
    return sheet(rows)


def examples(scenes, ask, pair):
    """A few test scenes in each direction of a pair. Attributions have no unit, and are scaled to fill the range."""
    asked = [(scenes.test[4 * n : 4 * n + 4] / 255, *direction) for n, direction in enumerate(pair)]
    answers = [ask(hues[:, source], target) for hues, source, target in asked]
    maps = torch.cat([answer.maps for answer in answers])
    rows = [
        ("input", torch.cat([hues[:, source] for hues, source, _ in asked]), []),
        ("true map", signed(torch.cat([hues[:, target] - hues[:, source] for hues, source, target in asked])), []),
    ]
    if not hasattr(answers[0], "counterfactuals"):
        return sheet([*rows, ("map", signed(maps, float(maps.abs().quantile(0.998)) or 1.0), [])])
    counterfactuals = torch.cat([answer.counterfactuals for answer in answers])
    return sheet([*rows, ("map", signed(maps), []), ("counterfactual", counterfactuals, [])])
