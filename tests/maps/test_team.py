"""Two processes on the loopback address, against one."""

import json
import os
import runpy
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import torch

import elsewise as ew
import zoo
from elsewise.nets.team import ALONE, Team, joined_team

SCRIPT = Path(__file__).with_name("team_script.py")
script = runpy.run_path(str(SCRIPT))
INTERFACE = "lo0" if sys.platform == "darwin" else "lo"
ENVIRONMENT = os.environ | {
    "PYTHONPATH": str(SCRIPT.parents[1]),
    "OMP_NUM_THREADS": "1",
    "GLOO_SOCKET_IFNAME": INTERFACE,
}


def torchrun(*arguments):
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    launch = ["-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1", f"--master-port={port}"]
    command = [sys.executable, *launch, *map(str, arguments)]
    with subprocess.Popen(command, env=ENVIRONMENT, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as run:
        try:
            out, err = run.communicate(timeout=400)
        finally:
            run.terminate()  # Killed, it would leave its processes behind.
    assert run.returncode == 0, err
    return out, err


@pytest.fixture(scope="module")
def pair(tmp_path_factory, project):
    folder = tmp_path_factory.mktemp("team")
    out, err = torchrun(SCRIPT, folder, *fit_command(project, folder / "command", "cpu"))
    assert "Warning" not in err, err
    return *(torch.load(folder / f"{rank}.pt") for rank in range(2)), folder, out, err


@pytest.fixture(autouse=True)
def one_thread():
    """As in the other processes. Each trains its own classifier, which comes out otherwise with more threads."""
    threads = torch.get_num_threads()
    torch.set_num_threads(1)
    yield
    torch.set_num_threads(threads)


def assert_same(first, second):
    torch.testing.assert_close(first, second, rtol=0, atol=0)


@pytest.mark.parametrize("case", script["CASES"])
def test_two_processes_train_the_weights_that_one_does(pair, case):
    recipe, shape = script["CASES"][case]
    alone = script["fitted"](*script["problem"](shape), recipe, steps=6)[1]
    assert_same(pair[0][case], pair[1][case])
    torch.testing.assert_close(pair[0][case], alone, rtol=1e-4, atol=1e-5)


def test_two_processes_measure_the_maps_that_one_does(pair):
    record, alone = script["measured"]()
    assert record["measured"] and not record["steps"] and alone[1, 0, 3:7, 5:9, 5:9].mean() > 0.3
    for shared, maps in (found["measured"] for found in pair[:2]):
        assert (shared["measured"], shared["held_out"]) == (record["measured"], record["held_out"])
        torch.testing.assert_close(maps, alone, rtol=0, atol=2e-3)


def test_clocks_that_differ_give_one_fit_that_only_the_leader_saves(pair):
    first, second, folder = pair[:3]
    assert_same(first["timed"], second["timed"])
    survey = first["record"]["survey"]
    assert first["record"] == second["record"] and first["record"]["processes"] == 2
    assert survey["labelled"] == survey["looked_at"] and survey["accuracy"] > 0.9
    assert second["read"] < survey["images"] * 0.75
    assert [path.name for path in folder.glob("saved-*")] == ["saved-0"]


def test_a_signal_to_one_stops_both_and_they_resume_from_the_leaders_file(pair):
    assert [path.name for path in pair[2].glob("checkpoint-*")] == ["checkpoint-0"]
    for found in pair[:2]:
        assert found["stopped"].startswith("KeyboardInterrupt")
        assert_same(found["resumed"], found["fast"])


def test_an_error_that_one_process_catches_reaches_the_other(pair):
    assert pair[1]["failed"].startswith("ZeroDivisionError")
    assert "Process 1 of this fit failed (ZeroDivisionError" in pair[0]["failed"]


def test_images_that_were_split_beforehand_are_refused_and_a_fit_apart_is_not(pair):
    assert all("InputError: The processes of this fit differ in: images" in found["unlike"] for found in pair[:2])
    assert pair[1]["apart"] == 1


def test_shared_work_comes_back_whole_and_in_order(pair):
    for found in pair[:2]:
        assert found["shares"] == [[0, 1, 4], [9, 16]]
        assert found["long"] == 2**19
    for count, size in [(0, 2), (2, 5), (3, 2), (64, 7)]:
        shares = [Team(rank, size).share(list(range(count))) for rank in range(size)]
        assert [row for share in shares for row in share] == list(range(count))
        assert max(map(len, shares)) - min(map(len, shares)) <= 1


def fit_command(project, out, device):
    network = [f"{project}/net.py:build", project / "photos", "--weights", project / "net.safetensors"]
    return ["maps", "fit", *network, "--steps=3", "--device", device, "--out", out, "--json"]


def test_the_command_speaks_and_writes_once(pair, net, images):
    folder, out, err = pair[2:]
    assert json.loads(out) and err.count("Working on cpu, in 2 processes") == 1
    assert [path.name for path in folder.glob("*command*")] == ["command"]
    assert len(ew.load(folder / "command", net).explain(images[:2], 1)) == 2


def test_a_schedulers_variables_alone_start_no_team(monkeypatch):
    monkeypatch.setenv("WORLD_SIZE", "4")
    with joined_team(None) as team:
        assert team is ALONE


@pytest.mark.skipif(torch.cuda.device_count() < 2, reason="needs two GPUs")
def test_two_gpus_share_a_fit(project, net, tmp_path):
    torchrun("-m", "elsewise", *fit_command(project, tmp_path / "m", "cuda"))
    record = ew.load(tmp_path / "m", net).fitted.record
    assert (record["device"], record["processes"]) == ("cuda", 2)


@pytest.mark.parametrize("bf16", [True, False])
@pytest.mark.parametrize("device", ["cpu", "cuda"])
def test_volumes_train_in_bfloat16_where_the_hardware_has_it(device, bf16, monkeypatch):
    if device == "cuda" and not (torch.cuda.is_available() and torch.cuda.is_bf16_supported()):
        pytest.skip("needs a GPU")
    for module in ("maps.learners", "nets.network"):
        monkeypatch.setattr(f"elsewise.{module}.has_fast_bf16", lambda device: bf16)
    images, labels = zoo.blobs(30, (1, 9, 8, 7))
    net, seen = zoo.trained(lambda: zoo.Plain(dims=3), images, labels, 15), set()

    def note(layer, _given, output):
        if isinstance(layer, torch.nn.Conv3d):
            seen.add(("theirs" if layer is net.first[0] or layer is net.second[0] else "ours", output.dtype))

    with torch.nn.modules.module.register_module_forward_hook(note):
        maps = ew.CounterfactualMaps(net, device=device).fit(images, steps=2, progress=False)
        assert {whose for whose, dtype in seen if dtype == torch.bfloat16} == ({"ours", "theirs"} if bf16 else set())
        seen.clear()
        maps.explain(images[:2], 1)
        assert {dtype for _, dtype in seen} == {torch.float32}
