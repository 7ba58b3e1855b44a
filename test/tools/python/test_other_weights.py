"""A module refuses the tensors of another model, whether they are lent or stored."""

import json
import shutil
import weakref

import mpkc
import pytest
import torch
from tiny import LLAMA, SMALL, load_weights

CONFIG = json.loads((LLAMA / "config.json").read_text())
TABLE = "model.embed_tokens.weight"


@pytest.mark.parametrize(
    ("name", "tensor"),
    [
        ("model.layers.2.mlp.up_proj.weight", torch.zeros(128, 64)),
        ("model.layers.2.self_attn.qkv_proj.weight", torch.zeros(256, 64)),
        ("model.layers.0.self_attn.qkv_proj.bias", torch.ones(256)),
        ("model.layers.0.mlp.down_proj.bias", torch.arange(128.0).remainder(128).eq(126)[::2]),
        ("model.layers.0.mlp.down_proj.bias", torch.ones(64, dtype=torch.complex64)),
    ],
)
def test_a_tensor_that_would_be_ignored(module, name, tensor):
    with pytest.raises(mpkc.BadInput, match=f'ignore the tensor "{name}"'):
        mpkc.Model(module, load_weights() | {name: tensor})


def test_what_has_no_effect_is_passed_over_and_not_kept(module):
    others = {
        "model.rotary_emb.inv_freq": torch.ones(16, dtype=torch.complex64),
        "model.layers.0.mlp.down_proj.bias": torch.arange(128.0).remainder(2)[::2],
        "v_head.weight": torch.ones(3),
        "step": 7,
    }
    storage = weakref.ref(others["v_head.weight"].untyped_storage())
    model = mpkc.Model(module, load_weights() | others)
    del others
    assert storage() is None
    assert model.module is module


def test_a_tied_module_takes_only_a_head_that_is_the_table():
    tied = mpkc.compile(CONFIG | {"tie_word_embeddings": True}, device="virtual", **SMALL)
    weights = load_weights()
    for other in (weights, LLAMA):
        with pytest.raises(mpkc.BadInput, match="lm_head.weight.*tied"):
            mpkc.Model(tied, other, device="virtual")
    table = weights[TABLE]
    for head in (table, table.clone(), table.float().T.contiguous().T):
        mpkc.Model(tied, weights | {"lm_head.weight": head})


def test_the_config_beside_the_weights_is_compared(module, tmp_path):
    scaled = {"rope_type": "linear", "factor": 2.0}
    shutil.copy(LLAMA / "model.safetensors", tmp_path)
    (tmp_path / "config.json").write_text(json.dumps(CONFIG | {"rope_parameters": scaled}))
    with pytest.raises(mpkc.BadInput, match="frequencies"):
        mpkc.Model(module, tmp_path, device="virtual")
