"""Attribution against captum: equality, time, the error of integrated gradients, and memory. About three minutes."""

import argparse
import gc
import resource
import statistics
import time
import warnings
from pathlib import Path

import torch
import torch.nn.functional as F
import transformers
from captum import attr
from torch import nn

import elsewise as ew
from elsewise.attribution.settings import METHODS
from elsewise.datasets import digits
from elsewise.report.attribution_figures import sheet

TARGET = 3
ONE_PASS = ("lrp", "deeplift", "guided_backprop", "saliency", "grad_cam")
REPORT = Path("build/benchmarks/attribution.html")


class Logits(nn.Module):
    def __init__(self, net):
        super().__init__()
        self.net = net

    def forward(self, images):
        return self.net(images).logits


def lenet():
    stages = [m for a, b in [(1, 16), (16, 32)] for m in (nn.Conv2d(a, b, 5), nn.ReLU(), nn.MaxPool2d(2))]
    return nn.Sequential(*stages, nn.Flatten(), nn.Linear(512, 128), nn.ReLU(), nn.Linear(128, 10))


def resnet():
    config = {"embedding_size": 32, "hidden_sizes": [32, 64, 128, 256], "depths": [2] * 4, "layer_type": "basic"}
    net = Logits(transformers.ResNetForImageClassification(transformers.ResNetConfig(num_labels=10, **config)))
    with torch.no_grad():  # With no means to subtract it would be linear along the path, and any rule exact.
        for _ in range(20):
            net(F.interpolate(torch.rand(4, 3, 8, 8), 64, mode="bicubic"))
    return net


def transformer():
    config = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 2, "intermediate_size": 64}
    config |= {"image_size": 28, "patch_size": 7, "num_channels": 1, "num_labels": 10}
    return Logits(transformers.ViTForImageClassification(transformers.ViTConfig(**config)))


def for_volumes(norm=nn.BatchNorm3d):
    stages = [m for a, b in [(1, 8), (8, 16)] for m in (nn.Conv3d(a, b, 3, 1, 1), norm(b), nn.ReLU(), nn.MaxPool3d(2))]
    return nn.Sequential(*stages, nn.AdaptiveAvgPool3d(2), nn.Flatten(), nn.Linear(128, 10))


def cases(seed):
    """Return networks with their images, and Grad-CAM's layer where captum's hooks are sound for them."""
    images, labels = digits.load_digits()
    new, torch_seed = images[5000 + 256 * seed :][:256], torch.manual_seed(seed)
    pictures = F.interpolate(torch.rand(2, 3, 12, 12, generator=torch_seed), 96, mode="bicubic")
    volumes = F.interpolate(torch.rand(2, 1, 6, 6, 6, generator=torch_seed), 24, mode="trilinear")
    factories = (digits.build, lenet, transformer)
    norms, pools, vit = (digits.train_classifier(f, images[:5000], labels[:5000], 150, seed) for f in factories)
    return {
        "batch norm": (norms, new[:32], "2"),
        "max pooling": (pools, new[:32], "4"),
        "batch norm, one digit": (norms, new[:1], "2"),
        "batch norm, 256 digits": (norms, new, "2"),
        "max pooling, 256 digits": (pools, new, "4"),
        "volumes": (for_volumes().eval(), volumes, "6"),
        "ResNet": (resnet().eval(), pictures, None),
        "ViT": (vit, new[:32], None),
        "instance norm": (for_volumes(nn.InstanceNorm3d).eval(), volumes, None),
    }


def by_captum(method, net, images, layer, used):
    """Return captum's map, with the settings that ours used and with batches as large."""
    size, copies = images.shape[2:], max(1, 2**18 // images[0, 0].numel())
    if method == "grad_cam":
        coarse = attr.LayerGradCam(net, net.get_submodule(layer)).attribute(images, TARGET, relu_attributions=True)
        return attr.LayerAttribution.interpolate(coarse, size, "bilinear" if len(size) == 2 else "trilinear")
    if method == "smoothgrad":
        options = {"nt_samples": used["samples"], "stdevs": used["noise"]}
        return attr.NoiseTunnel(attr.Saliency(net)).attribute(images, target=TARGET, **options)
    if method == "occlusion":
        shapes = [(1, *used[name]) for name in ("window", "stride")]
        each = max(1, copies // len(images))
        return attr.Occlusion(net).attribute(images, *shapes, target=TARGET, perturbations_per_eval=each)
    if method in ("lime", "shap"):
        cells, regions = round(used["regions"] ** (1 / len(size))), torch.zeros((), dtype=torch.long)
        for side in size:
            regions = regions[..., None] * cells + torch.arange(side) * cells // side
        sizes, live = regions.flatten().bincount()[regions], torch.isin(regions, regions[images[0, 0] != 0])
        if method == "shap":  # Blank regions are worth nothing, so they join another, as in ours.
            regions = regions.where(live, regions[live].min()).unique(return_inverse=True)[1]
        torch.manual_seed(0)
        options = {"feature_mask": regions[None, None], "n_samples": used["samples"], "perturbations_per_eval": copies}
        maps = (attr.Lime if method == "lime" else attr.KernelShap)(net).attribute(images, target=TARGET, **options)
        return maps if method == "lime" else maps * live / sizes
    plain = {"lrp": attr.LRP, "deeplift": attr.DeepLift, "guided_backprop": attr.GuidedBackprop}
    plain |= {"saliency": attr.Saliency, "integrated_gradients": attr.IntegratedGradients}
    if method == "lrp":  # captum has no rule for Flatten, but passes over what is not a module.
        net = Unflattened(net)
    return plain[method](net).attribute(images, target=TARGET)


class Unflattened(nn.Module):
    def __init__(self, layers):
        super().__init__()
        cut = next(k for k, layer in enumerate(layers) if isinstance(layer, nn.Flatten))
        self.features, self.head = layers[:cut], layers[cut + 1 :]

    def forward(self, images):
        return self.head(self.features(images).flatten(1))


def seconds(*jobs, budget=0.5):
    """Return each job's median CPU time, from repeats in turn."""
    times, started = [], time.process_time()
    while not times or time.process_time() - started < budget:
        times.append([])
        for job in jobs:
            before = time.process_time()
            job()
            times[-1].append(time.process_time() - before)
    return [statistics.median(column) for column in zip(*times)]


def distance(maps, reference):
    return float((maps - reference).detach().norm() / reference.detach().norm().clamp(min=1e-30))


def against_captum(method, net, images, layer):
    images = images[:1] if method in ("lime", "shap") else images[:8] if method == "occlusion" else images
    explainer = ew.Attribution(net, method)
    answer = explainer.explain(images, TARGET)
    theirs = by_captum(method, net, images, layer, answer.settings)
    jobs = [
        lambda: by_captum(method, net, images, layer, answer.settings),
        lambda: explainer.explain(images, TARGET),
        lambda: ew.Attribution(net, method).explain(images, TARGET),
    ]
    captum, ours, first = seconds(*jobs, budget=0.2)
    figures = {"difference": distance(answer.maps, theirs), "time": ours / captum, "first call": first / captum}
    if method == "deeplift":  # Where captum's sums miss, captum is wrong.
        sums = {"gap": answer.maps.flatten(1).sum(1), "captum's gap": theirs.flatten(1).sum(1)}
        figures |= {name: distance(values, answer.change) for name, values in sums.items()}
    return figures


def integration(net, images):
    explainer, method = ew.Attribution(net), attr.IntegratedGradients(net)
    answer, theirs = explainer.explain(images, TARGET), method.attribute(images, target=TARGET)
    few = slice(max(1, len(images) // 8))
    reference = method.attribute(images[few], target=TARGET, n_steps=600, internal_batch_size=40)
    captum, ours = seconds(lambda: method.attribute(images, target=TARGET), lambda: explainer.explain(images, TARGET))
    return {
        "speed-up": captum / ours,
        "error": distance(answer.maps[few], reference),
        "captum's error": distance(theirs[few], reference),
        "gap": float(answer.gap.abs().mean()),
        "captum's gap": float((theirs.flatten(1).sum(1) - answer.change).abs().mean()),
    }


def growth(method, net, images):
    """Return the megabytes gained over a hundred explanations, with the collector of cycles switched off."""
    small = {"regions": 3, "samples": 32} if method in ("lime", "shap") else {}
    explainer, sizes = ew.Attribution(net, method, **small), []
    gc.disable()
    for _ in range(110):
        explainer.explain(images[:1], TARGET)
        sizes.append(int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 2**20)
    gc.enable()
    return sizes[-1] - sizes[9]


def draw(path):
    """Draw the manual's picture, and print the mean areas under the curves of 40 digits."""
    images, labels = digits.load_digits()
    net = digits.train_classifier(digits.build, images[:5000], labels[:5000], 600)
    answers = [ew.Attribution(net, method).explain(images[5500:5540]) for method in METHODS]
    path.write_bytes(sheet([answer[:8] for answer in answers]))
    ew.report(answers, REPORT, overwrite=True)
    for name, curves in [*((a.method, a.curves()) for a in answers), ("random", answers[0].curves(at_random=True))]:
        print(f"{name}: deletion {curves.deletion_area.mean():.2f}, insertion {curves.insertion_area.mean():.2f}")


def show(title, runs):
    spans = (f"{key} {min(run[key] for run in runs):.3g} to {max(run[key] for run in runs):.3g}" for key in runs[0])
    print(f"{title}: {', '.join(spans)}", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["captum", "integration", "memory"])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--methods", nargs="+", default=list(METHODS), choices=METHODS)
    parser.add_argument("--picture", type=Path, help="Only draw the manual's picture, to this file.")
    options = parser.parse_args()
    warnings.simplefilter("ignore")
    if options.picture:
        return draw(options.picture)
    seeds = [cases(seed) for seed in range(options.seeds)]
    for name, (_, _, layer) in seeds[0].items():
        if "integration" in options.parts and "256" not in name:
            show(f"{name}, integrated_gradients", [integration(*case[name][:2]) for case in seeds])
        for method in options.methods if layer and "captum" in options.parts else ():
            # captum's LRP refuses volumes, and hiding parts of one takes long on either side.
            slow = name == "volumes" and method in ("lrp", "occlusion", "lime", "shap")
            if method != "integrated_gradients" and not slow and (method in ONE_PASS or "digit" not in name):
                show(f"{name}, {method}", [against_captum(method, *case[name]) for case in seeds])
    for method in options.methods if "memory" in options.parts else ():
        show(f"memory, {method}", [{"MB gained": growth(method, *seeds[0]["max pooling"][:2])}])


if __name__ == "__main__":
    main()
