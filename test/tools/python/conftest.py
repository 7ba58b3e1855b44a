import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest
from mock_hub import MockHub
from tiny import BUILD, LLAMA, SMALL

USERS_ENVIRONMENT = dict(os.environ)
HUB = MockHub()


def pytest_configure(config):
    """The hub's client reads the environment as it is imported, before any fixture is made."""
    # Workers inherit their controller's environment, and need the user's.
    if config.getoption("numprocesses", None):
        return
    scratch = tempfile.TemporaryDirectory()
    config.add_cleanup(scratch.cleanup)
    sys.path.insert(0, str(BUILD / "python"))
    for name in [name for name in os.environ if name.startswith(("HF_", "HUGGING", "TRANSFORM"))]:
        del os.environ[name]
    os.environ.update(
        MPKC_CACHE_DIR=f"{scratch.name}/kernels",
        MPKC_NVRTC=str(BUILD / "test/nvrtc/libnvrtc-ptx.so"),
        HF_HOME=f"{scratch.name}/hub",
        HF_ENDPOINT=HUB.url,
        HF_HUB_DISABLE_PROGRESS_BARS="1",
        HF_HUB_DISABLE_TELEMETRY="1",
        OMP_NUM_THREADS="1",
    )


@pytest.fixture(scope="session")
def hub():
    return HUB


@pytest.fixture(scope="session")
def python():
    """Runs another Python, whose CUDA driver has no device unless MPK_FAKE_GPUS gives it one."""

    def run(*arguments, status=0, input=None, with_real_hub=False, **variables):
        environment = (USERS_ENVIRONMENT if with_real_hub else os.environ) | {
            "PYTHONPATH": str(BUILD / "python"),
            "MPKC_CACHE_DIR": os.environ["MPKC_CACHE_DIR"],
            "LD_LIBRARY_PATH": str(BUILD / "test/vgpu"),
            "MPK_FAKE_GPUS": "",
        }
        result = subprocess.run(
            [sys.executable, *map(str, arguments)],
            input=input,
            capture_output=True,
            encoding="utf-8",
            env=environment | variables,
            timeout=900,
            check=False,
        )
        assert result.returncode == status, result.stderr
        return result

    return run


@pytest.fixture(scope="session")
def module():
    import mpkc

    return mpkc.compile(LLAMA, device="virtual", **SMALL)


@pytest.fixture
def model(module):
    import mpkc

    return mpkc.Model(module, LLAMA, device="virtual")


@pytest.fixture(scope="session")
def reference():
    """The tiny Llama in float32."""
    from transformers import AutoModelForCausalLM

    return AutoModelForCausalLM.from_pretrained(LLAMA, dtype="float32").requires_grad_(False)


@pytest.fixture(scope="session")
def tokenizer():
    """One token for each byte, so that most characters beyond ASCII span several."""
    from tokenizers import Tokenizer, decoders, models, pre_tokenizers
    from transformers import PreTrainedTokenizerFast

    alphabet = sorted(pre_tokenizers.ByteLevel.alphabet())
    core = Tokenizer(models.BPE({letter: id for id, letter in enumerate(alphabet)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    template = (
        "{% for message in messages %}"
        "{% if message.role == 'tool' %}{{ raise_exception('no tools here') }}{% endif %}"
        "{{ message.role[0] }}{{ message.content }}{% endfor %}"
        "{% if add_generation_prompt %}{{ cue or '>' }}{% endif %}"
    )
    return PreTrainedTokenizerFast(tokenizer_object=core, chat_template=template)


@pytest.fixture(scope="session")
def chat_folder(tokenizer, tmp_path_factory):
    folder = Path(shutil.copytree(LLAMA, tmp_path_factory.mktemp("chat") / "llama"))
    tokenizer.save_pretrained(folder)
    return folder
