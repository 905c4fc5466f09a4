"""The command, and what the server refuses."""

import json
import signal
import subprocess
import sys
from urllib.request import ProxyHandler, build_opener

import pytest

import result_folders as folders
from elsewise.cli import main


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "secret.html").write_text("secret")
    return folders.pictures(tmp_path / "out")


def test_it_listens_on_loopback_and_needs_the_whole_address(serve, folder):
    client, other = serve(folder), serve(folder)
    assert client.viewer.socket.getsockname()[0] == "127.0.0.1"
    assert client.send("").status == 200
    for path in ("/", "/api/about", f"/{other.viewer.token}/", f"/{client.viewer.token[:-1]}/", "/%C3%BC/"):
        reply = client.send(path)
        assert reply.status == 403 and client.viewer.token.encode() not in reply.body


def test_it_answers_no_other_site(serve, folder):
    client = serve(folder)
    for headers in (
        {"Host": f"other.invalid:{client.port}"},
        {"Host": "localhost.other.invalid"},
        {"Origin": "http://other.invalid"},
        {"Origin": f"http://127.0.0.1:{client.port + 1}"},
        {"Origin": "null"},
        {"Sec_Fetch_Site": "cross-site"},
        {"Sec_Fetch_Site": "same-site"},
    ):
        assert client.send("api/about", **headers).status == 403, headers
    tunnelled = {"Host": "localhost:9000", "Origin": "http://localhost:9000", "Sec_Fetch_Site": "same-origin"}
    assert client.send("api/about", **tunnelled).status == 200


def test_it_only_reads(serve, folder):
    before = {path: path.read_bytes() for path in folder.iterdir()}
    client = serve(folder)
    assert {client.send("files/report.html", method).status for method in ("POST", "PUT", "DELETE")} == {501}
    client.images(0)
    assert {path: path.read_bytes() for path in folder.iterdir()} == before


def test_it_serves_nothing_outside_and_no_model_inside(serve, folder, tmp_path):
    (folder / "link.html").symlink_to(tmp_path / "secret.html")
    (folder / "above").symlink_to(tmp_path)
    (folder / "loop.html").symlink_to(folder / "loop.html")
    (folder / "model.skops").write_text("secret")
    client = serve(folder)
    assert client.send("files/report.html").body == b"<h1>The report</h1>"
    outside = ["../secret.html", "%2e%2e%2fsecret.html", "..%5csecret.html", "%252e%252e/secret.html"]
    outside += [str(tmp_path / "secret.html"), "link.html", "above/secret.html", "loop.html", "report.html%00", ""]
    for path in [*(f"files/{name}" for name in [*outside, "model.skops"]), "../server.py", "%2e%2e/server.py"]:
        reply = client.send(path)
        assert reply.status == 404 and reply.body != b"secret", path


@pytest.mark.parametrize("name", ["../other/b-map.npy", "linked.npy", "{tmp}/other/b-map.npy"])
def test_a_summary_cannot_point_outside(serve, folder, tmp_path, name):
    (folder / "linked.npy").symlink_to(folders.pictures(tmp_path / "other") / "b-map.npy")
    summary = json.loads((folder / "summary.json").read_text())
    summary["answers"][0]["map"] = name.format(tmp=tmp_path)
    reply = serve(folders.summarised(folder, summary)).request("images", id=0)
    assert reply.status == 404 and b"There is no file" in reply.body


def test_only_the_viewers_own_scripts_may_run(serve, folder):
    client = serve(folder)
    own, report = (client.send(path).headers["Content-Security-Policy"] for path in ("", "files/report.html"))
    assert "default-src 'none'" in own and "script-src 'self';" in own and "unsafe" not in own
    assert "default-src 'none'" in report and "sandbox" in report and "script" not in report


def test_replaced_results_are_never_mixed_with_the_old(serve, folder):
    client = serve(folder)
    summary = json.loads((folder / "summary.json").read_text())
    folders.summarised(folder, summary | {"answers": summary["answers"][:2]})
    assert client.request("images", id=0).status == 409
    fresh = json.loads(client.send("api/about").body)
    assert client.request("images", id=0).status == 409
    client.about = fresh
    assert client.ask("inputs")["matches"] == 1


def test_bad_folders_and_ports_get_a_message(serve, folder, tmp_path, capsys):
    def message(*arguments):
        with pytest.raises(SystemExit) as ended:
            main(["view", *map(str, arguments), "--no-browser"])
        assert ended.value.code == 2
        return capsys.readouterr().err

    assert "There is no folder" in message(tmp_path / "absent")
    assert "is a file" in message(folder / "report.html")
    assert "one of the results in it: out." in message(tmp_path)
    assert "another --port" in message(folder, "--port", serve(folder).port)
    (bad := tmp_path / "bad").mkdir()
    assert "no summary.json" in message(bad)
    for name in ("manifest.json", "generator.safetensors"):
        (bad / name).touch()
    assert "saved explainer" in message(bad)
    for text in ('{"count": 1', "[1]", '{"recipe": "fast", "answers": [{}]}', '{"kind": "plans"}'):
        (bad / "summary.json").write_text(text)
        assert "is damaged" in message(bad)
    (bad / "summary.json").write_text("{}")
    assert "no report.html" in message(bad)


@pytest.mark.parametrize("kind, question", [("pictures", "images"), ("scans", "images"), ("plans", "plan")])
def test_the_command_serves_without_torch_until_it_is_interrupted(tmp_path, kind, question):
    program = (
        "import signal, sys; from elsewise.cli import main\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "try: main()\nfinally: print('torch' in sys.modules)"
    )
    arguments = [sys.executable, "-c", program, "view", getattr(folders, kind)(tmp_path / "out"), "--no-browser"]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, text=True) as process:
        try:
            address, fetch = process.stdout.readline().split()[1], build_opener(ProxyHandler({})).open
            stamp = json.load(fetch(f"{address}api/about"))["stamp"]
            assert fetch(f"{address}api/{question}?id=0&stamp={stamp}").read()
        finally:
            process.send_signal(signal.SIGINT)
        assert process.stdout.read().split()[-1] == "False" and process.wait() == 0
