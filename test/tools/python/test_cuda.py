from pathlib import Path


def test_launches_use_the_current_gpu_and_stream_of_torch(python):
    python(Path(__file__).with_name("on_fake_gpu.py"), MPK_FAKE_GPUS="arch=90;arch=90")


def test_only_auto_falls_back_to_the_virtual_gpu(python):
    result = python("-c", "import mpkc; print(mpkc.Device()); mpkc.Device('cuda')", status=1)
    assert result.stdout == "mpkc.Device('virtual')\n"
    assert "RuntimeWarning: no GPU" in result.stderr
    assert result.stderr.splitlines()[-1].startswith("mpkc.Failure: ")
