"""A write that fails half way leaves the old file whole, and nothing else behind."""

import resource
import signal
import subprocess

import pytest


@pytest.mark.parametrize(
    ("at_the_limit", "status"),
    [(signal.SIG_IGN, 1), (signal.SIG_DFL, -signal.SIGXFSZ)],
    ids=["no room", "killed"],
)
@pytest.mark.parametrize("output", ["artifact", "logits", "trace"])
def test_the_old_file_stays(mpkc, artifact, llama, tmp_path, output, at_the_limit, status):
    def limit_files():
        resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000))
        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        signal.signal(signal.SIGXFSZ, at_the_limit)

    old = tmp_path / "old"
    old.write_text("precious")
    run = ["run", artifact, "--weights", llama, "--ids", "1", "-n", "2", f"--{output}"]
    arguments = ["compile", artifact, "-o"] if output == "artifact" else run
    result = subprocess.run(
        [mpkc.program, *arguments, old],
        env=mpkc.environment,
        preexec_fn=limit_files,
        capture_output=True,
        text=True,
    )
    assert result.returncode == status
    assert status != 1 or f"{old}: cannot write" in result.stderr
    assert old.read_text() == "precious"
    assert list(tmp_path.iterdir()) == [old]


def test_a_full_disk_is_reported(mpkc, artifact):
    result = mpkc("compile", artifact, "-o", "/dev/full", status=1)
    assert "No space left on device" in result.stderr


def test_a_replaced_file_keeps_its_permissions(mpkc, artifact, tmp_path):
    old = tmp_path / "private.mpk"
    old.touch(0o600)
    mpkc("compile", artifact, "-o", old)
    assert (old.read_bytes(), old.stat().st_mode & 0o777) == (artifact.read_bytes(), 0o600)
