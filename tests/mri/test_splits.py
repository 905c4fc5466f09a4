import csv
import random
import re
from collections import Counter

import pytest

from elsewise import InputError
from elsewise.mri.splits import split_manifest
from elsewise.mri.splits_paper import TABLE
from stages import STAGES, write_table


def manifest(folder, scans, **more):
    """`scans` are pairs of a subject and a label. Splitting never opens them as scans."""
    rows = []
    for number, (subject, label) in enumerate(scans):
        (folder / f"{number}.nii").write_text(str(number))
        rows.append(
            {"path": f"{number}.nii", "subject": subject, "label": label} | {k: v[number] for k, v in more.items()}
        )
    return write_table(folder / "scans.csv", rows)


def singles(*counts):
    return [(f"{stage}{number}", stage) for stage, count in zip(STAGES, counts) for number in range(count)]


def converters(*names):
    return [(name, stage) for name in names for stage in STAGES]


def sides(split):
    return {(entry.key, entry.side) for entry in split.entries}


@pytest.mark.parametrize("seed", range(4))
def test_subjects_stay_whole_and_each_class_is_split_8_1_1_in_any_order_of_rows(tmp_path, seed):
    shuffler = random.Random(seed)
    scans = singles(30, 50, 20)
    scans += [(name.lower(), label.lower()) for name, label in shuffler.choices(scans, k=60)] + converters("a", "b")
    split = split_manifest(manifest(tmp_path, scans), seed=seed)
    assert split.classes == STAGES and len(sides(split)) == 102
    counts = Counter((key.rstrip("0123456789"), side) for key, side in sides(split))
    found = [[counts[stage, side] for side in ("train", "validation", "test")] for stage in ("cn", "mci", "ad")]
    assert found == [[24, 3, 3], [40, 5, 5], [16, 2, 2]]
    assert [[(e.subject, e.label) for e in course] for course in split.courses()] == [converters("a"), converters("b")]
    shuffler.shuffle(scans)
    again = manifest(tmp_path, scans)
    assert sides(split_manifest(again, seed=seed)) == sides(split) != sides(split_manifest(again, seed=seed + 1))


def test_the_papers_twelve_are_found_under_bids_names_with_their_own_scans(tmp_path):
    twelve = [f"sub-ADNI{name.replace('_', '')}" for name in TABLE]
    scans = [*converters(*twelve, "other"), (twelve[0], "MCI"), *singles(3, 3, 3)]
    path = manifest(tmp_path, scans, image_id=["I401795" if row == 39 else "" for row in range(len(scans))])
    split = split_manifest(path, longitudinal="table-s4")
    assert {entry.subject for entry in split.on("longitudinal")} == set(twelve)
    assert [e.path.name for c in split.courses() for e in c if e.subject == twelve[0]] == ["0.nii", "39.nii", "2.nii"]
    assert [len(split_manifest(path, longitudinal=n).on("longitudinal")) // 3 for n in ("none", "5", "all")] == [
        0,
        5,
        13,
    ]
    with pytest.raises(InputError, match="lack a scan in some stage: 023_S_0061"):
        split_manifest(manifest(tmp_path, scans[1:]), longitudinal="table-s4")


def test_a_manifests_own_split_is_kept(tmp_path):
    path = manifest(tmp_path, [*converters("a"), *singles(1, 1)], split=["Test"] * 3 + ["training", "val"])
    split = split_manifest(path)
    assert [entry.side for entry in split.entries] == ["test"] * 3 + ["train", "validation"]
    assert len(split.courses()) == 1


@pytest.mark.parametrize(
    ("scans", "more", "message"),
    [
        (
            [("sub-007", "CN"), ("7", "AD")],
            {"split": ["train", "test"]},
            r"both sides.*0.nii \(train\).*1.nii \(test\)",
        ),
        (singles(1, 1), {"split": ["train", "test"], "path": ["0.nii", "./0.nii"]}, r"twice, on both sides.*0.nii"),
        (singles(1, 1), {"split": ["train", ""]}, r"split of .*1.nii is ''"),
        ([("a", "CN"), ("n/a", "AD")], {}, r"whose scan .*1.nii is"),
        ([("a", "CN"), ("b", "")], {}, r"no label for .*1.nii"),
        (singles(4), {}, "another class"),
        (singles(3, 3, 2), {}, "no scan of AD for 'validation'"),
        (converters(*"abcd"), {}, "take fewer with --longitudinal"),
    ],
)
def test_bad_manifests(tmp_path, cli, scans, more, message):
    assert re.search(message, cli("mri", "split", manifest(tmp_path, scans, **more), "--out", tmp_path / "o", bad=True))
    assert not (tmp_path / "o").exists()


def test_a_copy_under_another_name_and_subject_is_refused(tmp_path):
    path = manifest(tmp_path, singles(3, 3, 3))
    (tmp_path / "8.nii").write_text("0")
    with pytest.raises(InputError, match=r"twice.*0\.nii.*8\.nii"):
        split_manifest(path)


def test_the_command_writes_manifests_that_read_back_the_same(tmp_path, cli):
    path = manifest(tmp_path, singles(4, 3, 3), note=["=1+1"] * 10, score=["-1.5"] * 10)
    summary = cli("mri", "split", path, "--out", tmp_path / "deep" / "out", "--classes", "AD,MCI,CN")
    assert summary["classes"] == ["AD", "MCI", "CN"] and summary["sides"]["train"]["scans"]["CN"] == 2
    again = split_manifest(tmp_path / "deep" / "out" / "all.csv")
    assert sides(again) == sides(split_manifest(path, classes=summary["classes"])) == sides(split_manifest(path))
    assert again.entries[0].cells["note"] == "=1+1"
    rows = list(csv.DictReader((tmp_path / "deep" / "out" / "test.csv").read_text().splitlines()))
    assert len(rows) == 3 and not rows[0]["note"].startswith("=") and rows[0]["score"] == "-1.5"
