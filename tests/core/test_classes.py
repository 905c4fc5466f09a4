import pytest

from elsewise import InputError
from elsewise.core.classes import Classes

CLASSES = Classes(["tabby, tabby cat", "Blue_Jay", "crane", "crane", "0"])


@pytest.mark.parametrize(("wanted", "number"), [("Tabby cat", 0), ("blue jay", 1), ("3", 3), ("0", 4), (0, 0)])
def test_a_class_is_found_by_name_synonym_or_number(wanted, number):
    assert CLASSES.find(wanted) == number


@pytest.mark.parametrize(
    ("wanted", "message"),
    [("crane", "several"), ("dog", "no class"), (-1, "no class"), (5, "no class"), (1.5, "whole number")],
)
def test_unclear_classes_are_refused(wanted, message):
    with pytest.raises(InputError, match=message):
        CLASSES.find(wanted)
