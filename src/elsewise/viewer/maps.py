"""Counterfactual maps by input. An edit is an answer, or a frame of a path: a map with its counterfactual."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from elsewise.viewer.folder import Folder
from elsewise.viewer.images import EditImages
from elsewise.viewer.regions import Regions
from elsewise.viewer.replies import MEDIA, Questions, Reply, json_reply, page_of

Edit = dict[str, Any]


@dataclass
class _Input:
    name: str
    answers: dict[str, Edit] = field(default_factory=dict)  # By target.
    paths: list[list[Edit]] = field(default_factory=list)

    def ends(self) -> list[Edit]:
        """Return what the filters judge it by."""
        return list(self.answers.values()) or [frames[-1] for frames in self.paths]


class Maps:
    def __init__(self, folder: Folder) -> None:
        summary = folder.summary
        self._edits: list[Edit] = []
        self._inputs = self._by_input(summary.get("answers", []), summary.get("paths", []))
        images, regions = EditImages(folder, self._edits), Regions(folder)
        ends = [edit for each in self._inputs for edit in each.ends()]
        self.about = {
            "shape": summary["shape"],
            "status": Counter(edit["status"] for edit in ends),
            "targets": list(dict.fromkeys(edit["towards"] for edit in ends)),
            "doubts": summary["fit"]["doubts"],
            "confined": summary.get("confined", False),
            "thumbnails": images.has_thumbnails,
            "regions": "regions" in summary and {"remarks": summary["regions"]["remarks"]},
        }
        self.questions: Questions = {
            "inputs": self._listed,
            "input": lambda query: json_reply(self._described(self._inputs[int(query["id"])])),
            "images": lambda query: Reply(images.packed(self._edit(query)), "application/octet-stream"),
            "thumbnail": lambda query: Reply(images.thumbnail(self._edit(query)), MEDIA[".png"]),
            "regions": lambda query: json_reply(regions.of(int(query["id"]))),
        }

    def _by_input(self, answers: list[Edit], paths: list[dict[str, Any]]) -> list[_Input]:
        """Two inputs may share a name. The second answer for one name and target is then the second input's."""
        inputs: dict[tuple[str, int], _Input] = {}
        seen: Counter[tuple[str, str]] = Counter()

        def owner(name: str, towards: str) -> _Input:
            seen[name, towards] += 1
            return inputs.setdefault((name, seen[name, towards]), _Input(name))

        for answer in answers:
            edit = self._numbered(answer, answer.get("mixture") or [{"name": answer["target"], "share": 1}])
            owner(answer["name"], edit["towards"]).answers[edit["towards"]] = edit
        for path in paths:
            frames = [self._numbered(frame, frame["classes"]) for frame in path["frames"]]
            owner(path["name"], frames[-1]["towards"] + " by a path").paths.append(frames)
        return list(inputs.values())

    def _numbered(self, entry: Edit, mixture: list[dict[str, Any]]) -> Edit:
        parts = [part for part in mixture if part["share"]]
        towards = ", ".join(f"{part['share']:.0%} {part['name']}" for part in parts)
        self._edits.append(entry | {"id": len(self._edits), "towards": towards if parts[1:] else parts[0]["name"]})
        return self._edits[-1]

    def _edit(self, query: dict[str, str]) -> Edit:
        return self._edits[int(query["id"])]

    def _listed(self, query: dict[str, str]) -> Reply:
        words, status, target = query.get("search", "").casefold().split(), query.get("status"), query.get("target")

        def fitting(each: _Input) -> list[Edit]:
            return [e for e in each.ends() if status in (None, e["status"]) and target in (None, e["towards"])]

        matches = [
            number
            for number, each in enumerate(self._inputs)
            if all(word in each.name.casefold() for word in words) and (not (status or target) or fitting(each))
        ]
        numbers, place = page_of(matches, query)
        rows = []
        for number in numbers:
            edits = fitting(each := self._inputs[number])
            rows.append(
                {
                    "id": number,
                    "name": each.name,
                    "class": edits[0].get("predicted_before"),
                    "status": Counter(edit["status"] for edit in edits),
                    "edits": [edit["id"] for edit in edits],
                }
            )
        return json_reply(place | {"rows": rows})

    @staticmethod
    def _described(each: _Input) -> dict[str, Any]:
        return {"name": each.name, "answers": list(each.answers.values()), "paths": each.paths}
