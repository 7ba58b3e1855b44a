import json
import os
import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]


class Mpkc:
    def __init__(self, program, environment):
        self.program = program
        self.environment = environment

    def __call__(self, *arguments, status=0, cwd=None, **variables):
        result = subprocess.run(
            [self.program, *map(str, arguments)],
            capture_output=True,
            encoding="utf-8",
            cwd=cwd,
            env=self.environment | variables,
            check=False,
        )
        assert result.returncode == status, result.stderr
        return result

    def lines(self, *arguments, **options):
        output = self(*arguments, "--json", **options).stdout
        return [json.loads(line) for line in output.splitlines()]

    def json(self, *arguments, **options):
        (line,) = self.lines(*arguments, **options)
        return line

    def refusal(self, *arguments, **options):
        result = self(*arguments, status=2, **options)
        assert result.stdout == ""
        return result.stderr


@pytest.fixture(scope="session")
def no_gpu(build_dir):
    """A driver without devices, so that tests behave alike on machines with a GPU."""
    return {"LD_LIBRARY_PATH": str(build_dir / "test/vgpu"), "MPK_FAKE_GPUS": ""}


@pytest.fixture(scope="session")
def assembling_mpkc(build_dir, no_gpu, tmp_path_factory):
    """For tests of machine code or of ptxas's figures."""
    cache = {"MPKC_CACHE_DIR": str(tmp_path_factory.mktemp("cache")), "MPKC_CACHE_SIZE": ""}
    nvrtc = {"MPKC_NVRTC": str(build_dir / "test/nvrtc/libnvrtc-assembling.so")}
    return Mpkc(build_dir / "bin/mpkc", os.environ | no_gpu | cache | nvrtc)


@pytest.fixture(scope="session")
def mpkc(build_dir, assembling_mpkc):
    """Its kernels are PTX alone, which is all that the virtual GPU runs."""
    nvrtc = {"MPKC_NVRTC": str(build_dir / "test/nvrtc/libnvrtc-ptx.so")}
    return Mpkc(assembling_mpkc.program, assembling_mpkc.environment | nvrtc)


@pytest.fixture(scope="session")
def tiny_config(llama, tmp_path_factory):
    return Path(shutil.copy(llama / "config.json", tmp_path_factory.mktemp("shapes") / "tiny.json"))


@pytest.fixture(scope="session")
def bundled_mpkc(build_dir, assembling_mpkc, no_gpu, tiny_config, tmp_path_factory):
    """A bundle that has been moved, with no NVRTC and nothing of this environment."""
    made = tmp_path_factory.mktemp("made") / "bundle"
    environment = assembling_mpkc.environment | {"MPK_BUILD_DIR": str(build_dir)}
    options = ["--targets", "h100", "--models", tiny_config]
    subprocess.run([ROOT / "tools/bundle", *options, made], check=True, env=environment)
    moved = Path(shutil.move(made, tmp_path_factory.mktemp("another place")))
    return Mpkc(moved / "bin/mpkc", no_gpu | {"MPKC_NVRTC": "/nowhere"})


@pytest.fixture(scope="session")
def llama():
    return ROOT / "test/data/checkpoints/llama"


@pytest.fixture(scope="session")
def artifact(assembling_mpkc, llama, tmp_path_factory):
    path = tmp_path_factory.mktemp("artifact") / "llama.mpk"
    assembling_mpkc("compile", llama, "--workers", 7, "--precise", "-o", path)
    return path


@pytest.fixture(scope="session")
def expected(llama):
    case = json.loads((llama / "expected.json").read_text())
    return case | {"ids": ",".join(map(str, case["prompt"]))}


@pytest.fixture
def checkpoint(llama, tmp_path):
    return Path(shutil.copytree(llama, tmp_path / "checkpoint"))
