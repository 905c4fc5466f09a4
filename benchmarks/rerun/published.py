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
# NCC(+) and NCC(−) on ADNI, for AD and CN, AD and MCI, and MCI and CN. The paper does not say which way is (+).
TABLE_S1 = {
    "paper-adni": ((0.364, 0.201), (0.301, 0.174), (0.292, 0.188)),
    "vagan": ((0.317, 0.298), (0.285, 0.257), (0.283, 0.186)),
    "lrp": ((0.008, 0.005), (0.006, 0.004), (0.005, 0.005)),
    "integrated_gradients": ((0.006, 0.005), (0.007, 0.007), (0.006, 0.007)),
    "deeplift": ((0.005, 0.004), (0.006, 0.004), (0.004, 0.005)),
    "guided_backprop": ((0.239, 0.204), (0.212, 0.163), (0.199, 0.158)),
}
# For AD and CN alone.
TABLE_2_ADNI = {
    "whole": ((0.364, 0.201),),
    "no-target": ((0.234, 0.112),),
    "no-class": ((0.066, 0.073),),
    "no-cycle": ((0.279, 0.145),),
    "no-map": ((0.267, 0.160),),
    "no-class-no-map": ((0.072, 0.080),),
    "adversarial-only": ((0.062, 0.051),),
}
ADNI_ACCURACY = 0.7379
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
VAGAN_GENERATOR_STEPS = 100_000  # The limit in its authors' experiments, on the squares and on ADNI.
