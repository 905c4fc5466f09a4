"""`elsewise check`."""

from collections import Counter
from typing import Annotated

from typer import Argument, Option

from elsewise.cli.importing import lasting
from elsewise.cli.options import TO, Channels, Columns, ImageSource, ModelOptions, Network, Outcome, command
from elsewise.core.errors import listing
from elsewise.core.status import Status


@command
def check(
    network: Network,
    images: ImageSource,
    counterfactuals: Annotated[str, Argument(metavar="COUNTERFACTUALS", help="In the same order, or by name.")],
    *,
    model: ModelOptions,
    to: Annotated[str | None, Option(*TO, help="The class that they should have. [default: any other]")] = None,
    reference: Annotated[str | None, Option(help="Real images that show what is harmless. [default: IMAGES]")] = None,
    channels: Channels = None,
    context: Columns = None,
) -> Outcome:
    """Say which counterfactuals, from any tool, flip the network only as adversarial noise does."""
    with lasting():
        from elsewise.cli.loading import classifier_for
        from elsewise.maps import checking

    classifier = classifier_for(network, model)
    verdicts = checking.check(
        classifier,
        images,
        counterfactuals,
        to,
        reference=reference,
        context=context,
        size=model.sides,
        channels=channels,
        device=model.device,
    )
    columns = {key: getattr(verdicts, key).tolist() for key in ("predicted_before", "target", "predicted_after")}
    counts = Counter(status.value for status in verdicts.status)
    summary = {
        "kind": "check",
        "count": len(verdicts.status),
        "status": dict(counts),
        "validity": verdicts.validity,
        "harmless_changes": list(verdicts.changes),
        "answers": [
            {"name": name, "status": status.value} | {key: verdicts.classes[ks[row]] for key, ks in columns.items()}
            for row, (name, status) in enumerate(zip(verdicts.names, verdicts.status))
        ],
    }
    lines = [", ".join(f"{count:,} {status}" for status, count in counts.items()) + "."]
    for kind in (Status.FRAGILE, Status.NOT_FOUND):
        if names := [name for name, status in zip(verdicts.names, verdicts.status) if status == kind]:
            lines.append(f"{kind}: {listing(names)}")
    return Outcome(summary, "\n".join([*lines, f"Tried under: {'; '.join(verdicts.changes)}."]))
