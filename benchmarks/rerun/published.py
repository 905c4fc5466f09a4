"""The figures that Oh, Yoon and Suk report. They were measured on other data, with other measures."""

# NCC(+) and NCC(−) on 3D Shapes.
TABLE_1 = {
    "paper": (0.537, 0.452),
    "vagan": (0.381, 0.397),
    "lrp": (0.008, 0.086),
    "integrated_gradients": (0.006, 0.152),
    "deeplift": (0.007, 0.183),
    "guided_backprop": (0.183, 0.123),
}
TABLE_2 = {
    "whole": (0.537, 0.452),
    "no-target": (0.290, 0.225),
    "no-class": (0.213, 0.145),
    "no-cycle": (0.501, 0.362),
    "no-map": (0.311, 0.212),
    "no-class-no-map": (0.096, 0.088),
    "adversarial-only": (0.029, 0.070),
}
# The mean "FID" on MNIST, which in the authors' code is not a Fréchet distance.
TABLE_S2 = {
    "whole": 0.912,
    "no-target": 0.993,
    "no-class": 1.052,
    "no-cycle": 0.955,
    "no-map": 0.945,
    "no-class-no-cycle": 1.052,
    "adversarial-only": 1.052,
}
TRAINING_SCENES = 153_600  # Four hues of ten, and eight tenths of those.
TRAINING_DIGITS = 60_000
VAGAN_GENERATOR_STEPS = 100_000  # The limit in its authors' experiment on the squares.
