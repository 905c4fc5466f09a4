"""The same idea has the same name in every method, and every name has a line of help."""

import inspect

import pytest
import typer

import elsewise as ew
from elsewise.cli import app
from elsewise.core import progress


def commands(command):
    inner = getattr(command, "commands", {}).values()
    return [leaf for each in inner for leaf in commands(each)] or [command]


def test_every_command_and_option_has_help_and_a_class_has_both_its_names():
    found = commands(typer.main.get_command(app))
    assert len(found) > 10
    for command in found:
        assert command.help, command.name
        for option in command.params:
            assert option.help, (command.name, option.name)
            assert ("--to" in option.opts) == ("--target" in option.opts), command.name


def test_every_public_class_and_method_has_help():
    classes = [thing for name in ew.__all__ if inspect.isclass(thing := getattr(ew, name))]
    methods = [getattr(each, name) for each in classes for name in vars(each) if name[0] != "_" and name != "forward"]
    assert len(methods) > 30
    assert not [thing for thing in [*classes, *filter(callable, methods)] if not thing.__doc__]


def test_every_method_can_be_quiet():
    for method in (ew.CounterfactualMaps, ew.Recourse, ew.FeatureSwap, ew.TCAV, ew.Attribution):
        assert inspect.signature(method.explain).parameters["progress"].default is True, method


@pytest.mark.parametrize("shown", [True, False])
def test_progress_follows_the_rows_of_the_parts(shown, monkeypatch, capsys):
    monkeypatch.setattr(progress, "SECONDS_BETWEEN_LOG_LINES", 0)
    with progress.Progress(shown).following("Explaining", ["abc", "d"], 4) as parts:
        assert list(parts) == ["abc", "d"]
    assert capsys.readouterr().err == "Explaining: 75%\nExplaining: 100%\n" * shown
