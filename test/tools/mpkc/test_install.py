"""Each way to install, used from outside the checkout."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[3]
EXAMPLES = ROOT / "tools/examples"
# Those of docs/install.md.
OLDEST = {"GLIBC": (2, 34), "GLIBCXX": (3, 4, 29), "CXXABI": (1, 3, 13), "GCC": (7, 0, 0)}


def call(*command, **options):
    return subprocess.check_output(list(map(str, command)), text=True, **options)


def binaries_in(folder):
    files = [path for path in folder.rglob("*") if path.is_file() and not path.is_symlink()]
    return [path for path in files if path.read_bytes()[:4] == b"\x7fELF"]


def tokens_of(output):
    return [int(token) for token in re.findall(r"^0: (\d+)$", output, re.M)]


@pytest.fixture(scope="module")
def prefix(build_dir, tmp_path_factory):
    """The tarball, unpacked and renamed."""
    folder = tmp_path_factory.mktemp("tarball")
    environment = os.environ | {"MPK_BUILD_DIR": str(build_dir)}
    tarball = call(ROOT / "tools/package", "tarball", folder, env=environment).strip()
    call("tar", "-xf", tarball, "-C", folder)
    return Path(tarball.removesuffix(".tar.gz")).rename(folder / "moved")


def check_main_job(program, home, llama, expected, no_gpu):
    """With nothing of this environment. The NVRTC must be the one under `home`."""
    options = {"env": no_gpu | {"PATH": os.defpath}, "cwd": home}
    request = ["--ids", expected["ids"], "-n", 8, "--precise", "--workers", 4, "--json"]
    assert (
        json.loads(call(program, "run", llama, *request, **options))["tokens"]
        == (expected["tokens"][:8])
    )
    small = {"MPK_FAKE_GPUS": "arch=80,sms=4"}
    report = call(program, "doctor", cwd=home, env=options["env"] | small)
    assert re.search(rf"^nvrtc .*\({re.escape(str(home))}/", report, re.M)
    assert "cuda:0, llama: passed" in report
    return report


def test_the_tarball_runs_through_a_link(prefix, llama, expected, no_gpu, tmp_path):
    (tmp_path / "mpkc").symlink_to(prefix / "bin/mpkc")
    check_main_job(tmp_path / "mpkc", prefix, llama, expected, no_gpu)


def test_the_manual_has_what_it_links_to(prefix):
    pages = list((prefix / "share/doc/mpkc").rglob("*.md"))
    assert len(pages) > 20
    for page in pages:
        for link in re.findall(r"\]\((\.*[\w/.-]+\.[a-z]+|LICENSE)[#)]", page.read_text()):
            assert (page.parent / link).exists(), (page, link)


def test_nothing_in_it_names_the_checkout(prefix, build_dir):
    for path in prefix.rglob("*"):
        if path.is_file():
            assert f"{build_dir}/".encode() not in path.read_bytes(), path
            assert f"{ROOT}/".encode() not in path.read_bytes(), path


def test_it_loads_only_its_own_libraries_and_the_c_runtimes(prefix):
    system = re.compile(r"lib(c|m|dl|rt|pthread|gcc_s|stdc\+\+)\.so")
    assert len(binaries_in(prefix)) >= 6
    for path in binaries_in(prefix):
        for name, found in re.findall(r"(\S+) => (\S+)", call("ldd", path, env={})):
            assert system.match(name) or found.startswith(str(prefix)), (path, name)


def test_it_needs_nothing_newer_than_the_manual_says(prefix):
    if os.confstr("CS_GNU_LIBC_VERSION") != "glibc 2.36":
        pytest.skip("the promise is for what is built on Debian 12")
    for path in binaries_in(prefix):
        headers = call("objdump", "-p", path)
        needs = re.findall(r"^ +0x.* ([A-Z]+)_([\d.]+)$", headers, re.M)
        assert needs
        for kind, version in needs:
            assert tuple(map(int, version.split("."))) <= OLDEST[kind], (path, kind, version)


def test_find_package(prefix, artifact, llama, expected, tmp_path):
    (recipe,) = re.findall(r"```cmake\n(.*?)```", (ROOT / "docs/install.md").read_text(), re.S)
    header = "cmake_minimum_required(VERSION 3.16)\nproject(client C)\n"
    (tmp_path / "CMakeLists.txt").write_text(header + recipe)
    for name in ["streaming_client.c", "common.h"]:
        shutil.copy(EXAMPLES / name, tmp_path)
    call("cmake", "-GNinja", f"-DCMAKE_PREFIX_PATH={prefix}", ".", cwd=tmp_path)
    call("ninja", cwd=tmp_path)
    output = call(tmp_path / "client", artifact, llama, "virtual", expected["ids"])
    assert tokens_of(output) == expected["tokens"][:8]


def build_artifact_client(prefix, folder):
    environment = os.environ | {"PKG_CONFIG_PATH": str(prefix / "lib/pkgconfig")}
    flags = call("pkg-config", "--cflags", "--libs", "mpkc-runtime", env=environment).split()
    source, client = EXAMPLES / "streaming_client.c", folder / "client"
    call("cc", "-DWITHOUT_COMPILER", source, *flags, f"-Wl,-rpath,{prefix}/lib", "-o", client)
    return client


def test_pkg_config(prefix, artifact, llama, expected, tmp_path):
    client = build_artifact_client(prefix, tmp_path)
    output = call(client, artifact, llama, "virtual", expected["ids"])
    assert tokens_of(output) == expected["tokens"][:8]


def test_the_runtime_builds_with_gcc_alone(build_dir, mpkc, artifact, llama, expected, tmp_path):
    cuda = re.search(r"MPK_CUDA_INCLUDE_DIR:PATH=(.*)", (build_dir / "CMakeCache.txt").read_text())
    # A folder that stays makes the next run quick.
    build = build_dir / "runtime-only"
    settings = {
        "CMAKE_BUILD_TYPE": "None",
        "CMAKE_C_COMPILER": "gcc",
        "CMAKE_CXX_COMPILER": "g++",
        "CMAKE_DISABLE_FIND_PACKAGE_LLVM": "ON",
        "CMAKE_DISABLE_FIND_PACKAGE_MLIR": "ON",
        "MPK_BUILD_COMPILER": "OFF",
        "MPK_CUDA_INCLUDE_DIR": cuda[1],
    }
    call("cmake", "-GNinja", "-S", ROOT, "-B", build, *(f"-D{k}={v}" for k, v in settings.items()))
    call("cmake", "--build", build, "--parallel", len(os.sched_getaffinity(0)))
    call("cmake", "--install", build, "--prefix", tmp_path / "prefix")

    client = build_artifact_client(tmp_path / "prefix", tmp_path)
    with_gpu = mpkc.environment | {"MPK_FAKE_GPUS": "arch=90"}
    output = call(client, artifact, llama, "cuda", expected["ids"], env=with_gpu)
    assert tokens_of(output) == expected["tokens"][:8]
    refusal = subprocess.run([client, artifact, llama, "virtual", "1"], capture_output=True)
    assert (refusal.returncode, b"without the virtual GPU" in refusal.stderr) == (2, True)


def build_wheel(folder):
    """As `pip install git+URL` does it: from tracked files alone, which are gone afterwards."""
    source = folder / "source"
    source.mkdir()
    tracked = call("git", "ls-files", "-z", cwd=ROOT)
    call("xargs", "-0", "cp", "-P", "--parents", "-t", source, input=tracked, cwd=ROOT)
    environment = os.environ | {"MPK_BUILD_DIR": str(source / "build"), "PYTHON": sys.executable}
    wheel = call(source / "tools/package", "wheel", folder, env=environment).strip()
    shutil.rmtree(source)
    return wheel


@pytest.mark.full
def test_pip_installs_it(llama, expected, no_gpu, tmp_path):
    wheel = build_wheel(tmp_path)
    assert "manylinux" in wheel
    venv = tmp_path / "venv"
    call(sys.executable, "-m", "venv", venv)
    call(venv / "bin/pip", "install", wheel)

    assert f"{venv}/bin/hf" in check_main_job(venv / "bin/mpkc", venv, llama, expected, no_gpu)
    script = f"""
import mpkc
module = mpkc.compile({str(llama)!r}, workers=1, max_rows=8, precise=True)
engine = mpkc.Engine(mpkc.Model(module, {str(llama)!r}, device="virtual"))
assert list(engine.submit({expected["prompt"]}, 2)) == {expected["tokens"][:2]}
print(open("/proc/self/maps").read())
"""
    loaded = call(venv / "bin/python", "-I", "-c", script, env=no_gpu, cwd=tmp_path)
    assert all(str(venv) in line for line in loaded.splitlines() if re.search("libmpk|nvrtc", line))
    (package,) = venv.glob("lib/*/site-packages/mpkc")
    assert {"py.typed", "_native.pyi"} <= {path.name for path in package.iterdir()}
