"""A bundle, installed with no network, no compiler and an empty home. Needs root and qemu."""

import json
import os
import random
import shutil
import signal
import sys
import time
import zipfile
from pathlib import Path

import platformdirs
import pytest
from support import ROOT, ROWS, TINY, assert_known_answers, run, start, write_jsonl

PYTHON = Path(sys.executable).resolve()
OTHER_PYTHON = os.environ.get("STEPEVAL_TEST_OTHER_PYTHON")
# Lasts between runs, so that llama.cpp is compiled once.
KEPT = os.environ | {"STEPEVAL_HOME": str(platformdirs.user_cache_path("stepeval-local-tests"))}


def bundle(folder, *options, **more):
    return run("bundle", folder, "--model", TINY, *options, env=KEPT, timeout=3600, **more)


def isolated(home, *command, **more):
    """In a network namespace that has no interface up."""
    environment = {"HOME": str(home), "PATH": str(home / ".local" / "bin")}
    return run("--net", *command, command=shutil.which("unshare"), env=environment, **more)


def emulated(processor, python, *arguments, **more):
    # With no variables, one of which may choose numpy's kernels for the real processor.
    options = {
        "command": shutil.which("qemu-x86_64"),
        "env": {"HOME": str(Path.cwd())},
        "timeout": 900,
    }
    return run("-cpu", processor, python, "-m", "stepeval_local", *arguments, **options, **more)


def digests(folder):
    return {path: hash(path.read_bytes()) for path in folder.rglob("*") if path.is_file()}


@pytest.fixture(scope="module")
def packed(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packed") / "bundle"
    bundle(folder)
    return folder


@pytest.fixture(scope="module")
def installed(packed, tmp_path_factory):
    """The home that it was installed in. The folder that was carried there is gone."""
    home = tmp_path_factory.mktemp("empty home")
    carried = shutil.copytree(packed, tmp_path_factory.mktemp("stick") / "mön dossier é")
    done = isolated(home, PYTHON, carried / "install.py")
    assert "4 prompts and 4 verdicts match those recorded" in done.stdout
    assert "Run: stepeval-local judge FILE" in done.stdout
    shutil.rmtree(carried)
    return home


def test_sha256sum_accepts_it_and_it_lists_every_file(packed):
    listed = run("-c", "SHA256SUMS", command="sha256sum", cwd=packed).stdout.count(": OK")
    assert listed == len(digests(packed)) - 1
    assert "MIT" in (packed / "licenses" / "llama-cpp-python.txt").read_text()


def test_it_judges_with_no_options(installed):
    done = isolated(
        installed, "stepeval-local", "judge", write_jsonl("cases.jsonl", ROWS), "--json"
    )
    assert_known_answers(map(json.loads, done.stdout.splitlines()))


@pytest.mark.parametrize("processor", ["Nehalem", "Haswell"])
def test_it_runs_on_an_older_processor(installed, processor):
    python = installed / ".local" / "share" / "stepeval-local" / "bin" / "python"
    checks = {
        c["name"]: c["detail"]
        for c in json.loads(emulated(processor, python, "doctor", "--json").stdout)["checks"]
    }
    assert ("AVX2" in checks["processor"]) == (processor == "Haswell")
    assert "4 verdicts" in checks["self-test"]
    printed = emulated(processor, python, "judge", write_jsonl("cases.jsonl", ROWS), "--json")
    assert_known_answers(map(json.loads, printed.stdout.splitlines()))


@pytest.mark.parametrize("command", [["doctor"], ["convert", TINY], ["judge", "cases.jsonl"]])
def test_every_command_explains_a_native_build_on_an_older_processor(command):
    write_jsonl("cases.jsonl", ROWS)
    said = emulated("Nehalem", sys.executable, *command, status=1)
    assert "built for a newer processor" in said.stdout + said.stderr


def flip_a_byte(path):
    content = bytearray(path.read_bytes())
    content[-20] ^= 1
    path.write_bytes(content)


@pytest.mark.parametrize("damage", [flip_a_byte, Path.unlink])
@pytest.mark.parametrize("pattern", ["model/*.gguf", "wheels/numpy*", "bundle.json"])
def test_damage_is_named_and_nothing_changes(packed, tmp_path, damage, pattern):
    copy, home = shutil.copytree(packed, tmp_path / "copy"), tmp_path / "empty"
    home.mkdir()
    [victim] = copy.glob(pattern)
    damage(victim)
    before = digests(copy)
    assert victim.name in isolated(home, PYTHON, copy / "install.py", status=1).stderr
    assert (list(home.iterdir()), digests(copy)) == ([], before)


def test_a_users_folder_is_never_written_to(packed, tmp_path):
    mine = tmp_path / "mine"
    mine.mkdir()
    (mine / "README.md").write_text("mine")
    before = digests(mine)
    assert "already holds README.md" in bundle(mine, status=2).stderr
    done = isolated(tmp_path, PYTHON, packed / "install.py", "--prefix", mine, status=1)
    assert "already holds other files" in done.stderr
    assert digests(mine) == before


def test_a_refusal_leaves_a_finished_bundle_whole(packed, ggufs):
    before = digests(packed)
    assert "already holds" in run("bundle", packed, "--model", ggufs["q8_0"], status=2).stderr
    assert digests(packed) == before


def test_it_recovers_from_kills_and_redoes_no_finished_work(packed):
    moments, folder = random.Random(0), Path("bundle")
    for _ in range(6):
        with start("bundle", folder, "--model", TINY, env=KEPT, start_new_session=True) as process:
            time.sleep(moments.uniform(0.5, 6))
            os.killpg(process.pid, signal.SIGKILL)
        if (folder / "SHA256SUMS").exists():
            run("-c", "SHA256SUMS", command="sha256sum", cwd=folder)
    bundle(folder)
    assert (folder / "SHA256SUMS").read_text() == (packed / "SHA256SUMS").read_text()
    slow = [*folder.glob("model/*"), *folder.glob("wheels/[ln]*")]
    written = [path.stat().st_mtime_ns for path in slow]
    bundle(folder)
    assert [path.stat().st_mtime_ns for path in slow] == written


@pytest.mark.skipif(not OTHER_PYTHON, reason="STEPEVAL_TEST_OTHER_PYTHON is not set")
@pytest.mark.micromamba
def test_for_another_python(packed, tmp_path):
    version = run(
        "-c", "import platform; print(platform.python_version())", command=OTHER_PYTHON
    ).stdout
    assert (
        "This bundle is for"
        in isolated(tmp_path, OTHER_PYTHON, packed / "install.py", status=1).stderr
    )
    bundle("other", "--python", version.strip())
    assert "4 verdicts" in isolated(tmp_path, OTHER_PYTHON, "other/install.py").stdout


@pytest.mark.micromamba
def test_a_bundle_for_windows_installs_and_judges_under_wine():
    def on_windows(*arguments, **more):
        return run(*arguments, command=ROOT / ".ci" / "on-windows", timeout=3600, **more).stdout

    options = ["--platform", "win_amd64", "--python", "3.12"]
    assert "put it in windows/wheels" in bundle("windows", *options, status=1).stderr
    assert not Path("windows/model").exists()
    wheel = shutil.copy(on_windows("--wheel").strip(), "windows/wheels")
    with zipfile.ZipFile(wheel, "a") as archive:  # As a build by Visual Studio would need.
        archive.writestr("llama_cpp/lib/unused.dll", "imports MSVCP140.dll")
    assert "needs msvcp140.dll" in bundle("windows", *options, status=1).stderr
    Path("windows/runtime").mkdir()
    Path("windows/runtime/msvcp140.dll").write_text("a stand-in")
    bundle("windows", *options)
    names = json.loads(Path("windows/bundle.json").read_text())["wheels"]
    assert all(name.endswith(("win_amd64.whl", "any.whl")) for name in names)
    assert any("colorama" in name for name in names)  # Needed on Windows only.

    # With the default prefix, after the cache has been used.
    data, cases = Path("data").resolve(), write_jsonl("cases.jsonl", ROWS).resolve()
    (data / "stepeval-local" / "stepeval-local" / "Cache").mkdir(parents=True)
    start = (
        "import os, subprocess, sys; os.environ['LOCALAPPDATA'] = os.path.abspath(sys.argv[1]);"
        "sys.exit(subprocess.call([arg or sys._base_executable for arg in sys.argv[2:]]))"
    )
    said = on_windows("-c", start, data, "", Path("windows/install.py").resolve())
    assert "4 verdicts match those recorded" in said
    assert 'Run: & "' in said
    installed = data / "Programs" / "stepeval-local"
    assert (installed / "Lib/site-packages/llama_cpp/lib/msvcp140.dll").exists()
    command = f"Z:{installed / 'Scripts' / 'stepeval-local.exe'}"
    printed = on_windows("-c", start, data, command, "judge", cases, "--json")
    assert_known_answers(map(json.loads, printed.splitlines()))
