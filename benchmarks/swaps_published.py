"""The published searches, written from their descriptions."""

import torch
import torch.nn.functional as F

VALUES_AT_ONCE = 2**20


def exhaustive(head, grid, distractors, target):
    """Goyal et al.: build the features after every possible edit, and run the head on them in batches."""
    now, sources = grid.flatten(1).clone(), distractors.flatten(2).transpose(1, 2).flatten(0, 1)
    left, edits = torch.cartesian_prod(torch.arange(now.shape[1]), torch.arange(len(sources))), []
    while head(now.view(1, *grid.shape)).argmax() != target:
        if not len(left):
            return []
        merits = []
        for pairs in left.split(max(32, VALUES_AT_ONCE // now.numel())):
            edited = now.repeat(len(pairs), 1, 1)
            edited[torch.arange(len(pairs)), :, pairs[:, 0]] = sources[pairs[:, 1]]
            merits.append(head(edited.view(-1, *grid.shape)).log_softmax(1)[:, target])
        cell, source = left[torch.cat(merits).argmax()].tolist()
        now[:, cell], left = sources[source], left[(left[:, 0] != cell) & (left[:, 1] != source)]
        edits.append((cell, source))
    return edits


def semantic(linear, grid, distractors, target, own, others, weight=0.4, kept=0.2):
    """Vandenhende et al., for a head that is average pooling and `linear`. `own` and `others` describe the cells."""
    cosines = F.normalize(own, dim=1) @ F.normalize(others, dim=1).T
    order = cosines.flatten().topk(int(kept * cosines.numel())).indices
    cells, sources = order // cosines.shape[1], order % cosines.shape[1]
    bonus = weight * (cosines / 0.1).log_softmax(1)[cells, sources]
    leaving, coming = (linear.weight @ each.flatten(1) / len(own) for each in (grid, distractors.transpose(0, 1)))
    changes, logits, edits = coming[:, sources] - leaving[:, cells], linear(grid.mean((1, 2))), []
    while logits.argmax() != target:
        if bonus.max() == -torch.inf:
            return []
        best = ((logits[:, None] + changes).log_softmax(0)[target] + bonus).argmax()
        logits = logits + changes[:, best]
        bonus[(cells == cells[best]) | (sources == sources[best])] = -torch.inf
        edits.append((int(cells[best]), int(sources[best])))
    return edits
