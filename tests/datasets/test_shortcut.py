import pytest
import torch

from elsewise.core.errors import InputError
from elsewise.datasets import digits, shortcut
from elsewise.datasets.shortcut import Mark, Shortcut

IMAGES, LABELS = digits.load_digits()
IMAGES, LABELS = IMAGES[LABELS < 2], LABELS[LABELS < 2]


@pytest.mark.parametrize(
    "marks",
    [
        shortcut.by_place(2, 28, 3),
        shortcut.by_colour([(1, 0, 0), (0, 0.5, 1)], 20, 3, 5),
        shortcut.by_letter("LR", 1, 2, 9),
        shortcut.by_presence(Mark(25, 25, 3)),
    ],
)
def test_only_the_masked_pixels_change(marks):
    grey, cues = torch.full((4, 1, 28, 28), 0.25), torch.tensor([0, 1, 1, 0])
    marked = Shortcut(marks).plant(grey, cues)
    assert (grey == 0.25).all()
    assert torch.equal((marked.images != 0.25).any(1, keepdim=True), marked.masks)
    assert not (marked.masks & ~marked.region).any()
    assert torch.equal(marked.images[0], marked.images[3]) and not torch.equal(marked.images[0], marked.images[1])


def test_a_letter_stands_upright_on_its_backdrop_in_an_enlarged_image():
    planted = Shortcut(shortcut.by_letter("LT", 8, 200, 16), backdrop=0.5, side=224)
    marked = planted.plant(IMAGES[:2], torch.tensor([0, 1]))
    assert marked.images.shape == (2, 1, 224, 224) and marked.region.sum() == 256
    assert marked.images[..., marked.region].unique().tolist() == [0.5, 1]
    strokes = marked.masks[:, 0, 8:24, 200:216].sum(2)
    assert strokes[0, -1] > 2 * strokes[0, 0] and strokes[1, 0] > 2 * strokes[1, -1]


def test_one_classifier_follows_the_mark_and_the_other_the_digit():
    planted = Shortcut(shortcut.by_place(2, 28, 3), backdrop=0.0)
    reader = planted.train_reader(lambda: shortcut.build(2, 28), IMAGES[200:], steps=60)
    ignorer = planted.train_ignorer(lambda: shortcut.build(2, 28), IMAGES[200:], LABELS[200:], steps=60)
    lying = planted.plant(IMAGES[:200], 1 - LABELS[:200]).images
    assert (reader(lying).argmax(1) != LABELS[:200]).float().mean() > 0.97
    assert (ignorer(lying).argmax(1) == LABELS[:200]).float().mean() > 0.97


@pytest.mark.parametrize(
    ("marks", "cue", "cause"),
    [
        ((Mark(0, 0, 3), Mark(0, 0, 3)), 0, "cannot give the class away"),
        ((None, Mark(26, 0, 3)), 0, "does not fit"),
        ((None, Mark(0, 0, 3)), 2, "cues"),
        ((None, Mark(0, 0, 9, letter=" ")), 1, "visible"),
    ],
)
def test_bad_marks_are_refused(marks, cue, cause):
    with pytest.raises(InputError, match=cause):
        Shortcut(marks).plant(IMAGES[:1], torch.tensor([cue]))
