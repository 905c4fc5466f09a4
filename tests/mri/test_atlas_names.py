import pandas as pd
import pytest

from elsewise import InputError
from elsewise.mri.atlas_names import read_names

NAMES = ["Insula_L", "Insula_R", "Vermis_3"]
FSL = "<atlas><header><type>{}</type></header><data>{}</data></atlas>"


def fsl(kind, names):
    return FSL.format(kind, "".join(f'<label index="{k}" x="1">{name}</label>' for k, name in enumerate(names)))


def read(tmp_path, text, labels=(1, 2, 3)):
    path = tmp_path / ("names.xml" if text.startswith("<") else "names.txt")
    path.write_bytes(text.encode())
    return read_names(path, list(labels))


@pytest.mark.parametrize(
    "text",
    [
        "1 Insula_L 3001\r\n2 Insula_R 3002\r\n3 Vermis_3 9110\r\n\r\n",
        "#No. Label Name: R G B A\n\n0  Unknown 0 0 0 0\n3  Vermis_3 1 2 3 0\n1  Insula_L 9 9 9 0\n2 Insula_R 9 9 9 0\n"
        "7 Other 1 1 1 0",
        "index\tname\tcolor\n1\tInsula_L\t#ff0000\n2\tInsula_R\tn/a\n3\tVermis_3\tn/a\n",
        "\ufeffMy atlas;;\nName;Volume;ID\nInsula_L;3;1\n;;\nInsula_R;2;2\nVermis_3;1;3\n",
        ",label,region\n0,1.0,Insula_L\n1,2.0,Insula_R\n2,3.0,Vermis_3\n",
        "id,label\n1,Insula_L\n2,Insula_R\n3,Vermis_3\n",
        "nummer,gebiet\n1,Insula_L\n2,Insula_R\n3,Vermis_3\n",
        '"1","Insula_L"\n"2","Insula_R"\n"3","Vermis_3"\n',
        '0 0 0 0 0 0 0 "Clear Label"\n1 9 0 0 1 1 1 "Insula_L"\n2 0 9 0 1 1 1 "Insula_R"\n3 0 0 9 0.5 1 1 "Vermis_3"',
        "ING\tInsula_L\t1\nIND\tInsula_R\t2\nVER3\tVermis_3\t3\n",
        "Insula_L\nInsula_R\nVermis_3\n",
        "Background\nInsula_L\nInsula_R\nVermis_3\n",
        fsl("Probabilistic", NAMES),
        fsl("Probabalistic", NAMES),
        fsl("Label", ["Unclassified", *NAMES]),
        FSL.format(
            "Label", "".join(f"<label><index>{k + 1}</index><name>{n}</name></label>" for k, n in enumerate(NAMES))
        ),
    ],
)
def test_every_format_gives_the_same_names(tmp_path, text):
    assert read(tmp_path, text) == NAMES


def test_python_gives_a_dict_or_a_list():
    by_label = {"2": "Insula_R", 1.0: "Insula_L", 3: "Vermis_3"}
    for given in (NAMES, ["Background", *NAMES], by_label, pd.Series(by_label)):
        assert read_names(given, [1, 2, 3]) == NAMES
    assert read_names(None, [4, 70]) == ["Region 4", "Region 70"]
    assert read_names(NAMES, [1, 3]) == ["Insula_L", "Vermis_3"]


def test_the_atlas_says_which_of_two_numberings_it_uses(tmp_path):
    assert read(tmp_path, "1 Insula_L 3001\n2 Insula_R 3002\n3 Vermis_3 9110", [3001, 3002, 9110]) == NAMES


@pytest.mark.parametrize(
    ("text", "names"),
    [
        ("1 Area 44\n2 Area 45\n3 Area 6", ["Area 44", "Area 45", "Area 6"]),
        ("1 Left insula\n2 Area 45\n3 3rd ventricle", ["Left insula", "Area 45", "3rd ventricle"]),
        ("1 Lobule 6\n2 Crus 1\n3 Vermis 9", ["Lobule 6", "Crus 1", "Vermis 9"]),
        ('1,"Gyrus, left"\n2,"Gyrus, right"\n3,Pons', ["Gyrus, left", "Gyrus, right", "Pons"]),
        ("3rd-Ventricle\n4th-Ventricle\n7Networks_1", ["3rd-Ventricle", "4th-Ventricle", "7Networks_1"]),
        ("id,label,hemisphere\n1,insula,L\n2,insula,R\n3,pons,", ["insula L", "insula R", "pons"]),
        ("1 Insula\n2 Insula\n3 Pons", ["Insula (1)", "Insula (2)", "Pons"]),
    ],
)
def test_names_keep_their_words_and_stay_apart(tmp_path, text, names):
    assert read(tmp_path, text) == names


@pytest.mark.parametrize(
    ("text", "labels", "message"),
    [
        ("Air\nA\nB\nC", [1, 2, 3], "not clear which name"),
        ("A\nB\nC", [10, 20, 30], "not clear which name"),
        ("Background\nA\nB", [1, 2, 3], "not clear which name"),
        ("0 A\n1 B\n2 C", [1, 2, 3], "one too low"),
        ("0 A\n1 B\n2 C\n3 D", [1, 2, 3], "one too low"),
        ("1 A\n2 B", [1, 2, 41], "labels 41"),
        ("1 A\n1 B", [1], "both 'A' and 'B'"),
        ("1 A\nB\n3 C", [1, 3], "line 'B'"),
        ("index,id,name\n1,2,A\n2,1,B", [1, 2], "several columns"),
        ("index\n1\n2\n3\n5", [1, 2, 3, 5], "numbers with no names"),
        ("<atlas>", [1], "cannot be read"),
        ("", [1], "lists 0 names"),
    ],
)
def test_a_doubt_is_a_message(tmp_path, text, labels, message):
    with pytest.raises(InputError, match=message) as caught:
        read(tmp_path, text, labels)
    assert str(tmp_path) in str(caught.value)
