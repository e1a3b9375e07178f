"""The two wheels, built from a copy of the sources and installed outside the checkout, beside their declared needs."""

import os
import shutil
import subprocess
import sys
import sysconfig
import tomllib
import venv
import zipfile
from importlib.metadata import distribution
from pathlib import Path

import pytest
from packaging.requirements import Requirement

from tests.footage import BOX, SCENE, assert_refused, scene_frames, write_video

ROOT = Path(__file__).resolve().parents[1]
PACKAGES = {"keepsight": "client", "keepsight_trackers": "trackers", "keepsight_server": "server"}
PIP = [sys.executable, "-m", "pip", "--quiet", "--disable-pip-version-check"]


def project(folder):
    return tomllib.loads((ROOT / folder / "pyproject.toml").read_text())["project"]


def needs(requirements):
    """The installed distributions that pip would bring for these."""
    for requirement in map(Requirement, requirements):
        if not requirement.marker or requirement.marker.evaluate({"extra": ""}):
            yield (found := distribution(requirement.name))
            yield from needs(found.requires or ())


def build(folder, scratch):
    source, built = scratch / "source", shutil.ignore_patterns("__pycache__", "build", "*.egg-info")
    for name in PACKAGES.values():
        shutil.copytree(ROOT / name, source / name, ignore=built)
    for name in ("pyproject.toml", "LICENSE"):
        shutil.copy(ROOT / name, source)
    options = ["--no-deps", "--no-index", "--no-build-isolation", "--wheel-dir", scratch]
    subprocess.run([*PIP, "wheel", *options, source / folder], check=True)
    [wheel] = scratch.glob("*.whl")
    return wheel


def assert_holds(wheel, packages):
    """The licence, and every file of these packages and of no other."""
    names = zipfile.ZipFile(wheel).namelist()
    assert any(name.endswith("/LICENSE") for name in names)
    assert {name for name in names if ".dist-info/" not in name} == {
        str(path.relative_to(ROOT / PACKAGES[package]))
        for package in packages
        for path in (ROOT / PACKAGES[package] / package).rglob("*")
        if path.is_file() and "__pycache__" not in path.parts
    }


@pytest.fixture(scope="module")
def client_wheel(tmp_path_factory):
    return build("client", tmp_path_factory.mktemp("wheel"))


@pytest.fixture(scope="module")
def client_only(client_wheel, tmp_path_factory):
    """Runs a program of a new environment, which borrows from this one only what the client declares."""
    home = tmp_path_factory.mktemp("client-only")
    venv.create(home, symlinks=True)
    packages = Path(sysconfig.get_path("purelib", "venv", {"base": home}))
    borrowed = {file.parts[0]: each for each in needs(project("client")["dependencies"]) for file in each.files}
    for name in borrowed.keys() - {"..", "__pycache__"}:
        (packages / name).symlink_to(borrowed[name].locate_file(name))
    subprocess.run([*PIP, "--python", home / "bin/python", "install", "--no-index", client_wheel], check=True)

    def run(program, *arguments):
        command, variables = [home / "bin" / program, *arguments], {"PATH": os.defpath}
        return subprocess.run(command, cwd=home, env=variables, capture_output=True, text=True, check=False)

    return run


def test_the_wheel_holds_every_file_of_the_three_packages(tmp_path):
    assert_holds(build(".", tmp_path), PACKAGES)


def test_the_clients_wheel_holds_the_client(client_wheel):
    assert_holds(client_wheel, ["keepsight"])


def test_the_two_projects_agree():
    whole, client = project("."), project("client")
    assert set(client["dependencies"]) <= set(whole["dependencies"])
    assert client["optional-dependencies"].items() <= whole["optional-dependencies"].items()
    assert all(client[key] == whole[key] for key in ("version", "requires-python", "scripts"))


def test_the_client_alone_drives_a_server_without_torch(client_only, server, tmp_path):
    assert "No module named 'torch'" in client_only("python", "-c", "import torch").stderr
    assert client_only("python", "-c", "from keepsight import *").stderr == ""
    track = ["keepsight", "track", write_video(tmp_path / "clip.mp4", scene_frames()), "--box", BOX]
    done = client_only(*track, "--server", server.address, "--out", "boxes.csv", "--video", "seen.mp4")
    assert done.returncode == 0, done.stderr
    rows = client_only(*track, "--server", server.address).stdout.splitlines()[1:]
    assert [row.split(",")[6] for row in rows] == ["tracking"] * len(SCENE)
    assert_refused(client_only(*track), "--server")
    assert_refused(client_only(*track, "--mavlink", "udpin:127.0.0.1:0"), "pip install")
