import copy
import importlib
import pickle

import pytest
import torch

import tiletune.nn
from tiletune import runtime
from tiletune.nn import swap_norms

transformers = pytest.importorskip("transformers")


def norm(family, name, *arguments):
    module = getattr(importlib.import_module(f"transformers.models.{family}.modeling_{family}"), name)(
        *arguments
    )
    torch.nn.init.normal_(module.weight)
    return module


@pytest.fixture
def llama():
    sizes = {"hidden_size": 16, "intermediate_size": 24, "vocab_size": 20}
    config = transformers.LlamaConfig(
        **sizes, num_hidden_layers=1, num_attention_heads=2, tie_word_embeddings=True
    )
    model = transformers.LlamaForCausalLM(config)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    return model


def loss_and_gradients(model):
    tokens = torch.arange(12).view(2, 6)
    loss = model(tokens, labels=tokens).loss
    return loss, *torch.autograd.grad(loss, list(model.parameters()))


def test_llama_is_unchanged_but_for_its_kernels(llama):
    layer, hooked = llama.model.layers[0], []
    layer.post_attention_layernorm.weight = layer.input_layernorm.weight
    llama.model.norm.register_forward_hook(lambda *_: hooked.append(1))
    expected, state, parameters = loss_and_gradients(llama), llama.state_dict(), list(llama.parameters())
    generator, original = torch.get_rng_state(), type(llama.model.norm)
    assert len(swap_norms(llama)) == 3
    assert torch.equal(torch.get_rng_state(), generator)
    with runtime.trace() as calls:
        torch.testing.assert_close(loss_and_gradients(llama), expected, atol=1e-4, rtol=1e-4)
    assert [choice.workload.op for choice in calls] == ["rms_norm"] * 3 + ["rms_norm_grad"] * 3
    assert hooked == [1, 1]
    assert list(map(id, llama.parameters())) == list(map(id, parameters))
    assert list(llama.state_dict()) == list(state)
    llama.load_state_dict(state)
    assert isinstance(llama.model.norm, original) and isinstance(llama.model.norm, tiletune.nn.RMSNorm)
    assert repr(llama.model.norm) == "LlamaRMSNorm((16,), eps=1e-06)"


def test_a_swapped_llama_is_saved_copied_and_compiled(llama, tmp_path):
    expected = loss_and_gradients(llama)
    swap_norms(llama)
    llama.save_pretrained(tmp_path)
    for model in (transformers.LlamaForCausalLM.from_pretrained(tmp_path), copy.deepcopy(llama)):
        torch.testing.assert_close(loss_and_gradients(model), expected, atol=1e-4, rtol=1e-4)
    final, x = llama.model.norm, torch.randn(3, 16)
    for module in (pickle.loads(pickle.dumps(final)), torch.compile(final, backend="eager", fullgraph=True)):
        with runtime.trace() as calls:
            assert torch.equal(module(hidden_states=x), final(x))
        assert len(calls) == 2


@pytest.mark.parametrize(
    ("family", "name"),
    [("llama", "LlamaRMSNorm"), ("qwen3", "Qwen3RMSNorm"), ("olmo2", "Olmo2RMSNorm"), ("t5", "T5LayerNorm")],
)
def test_classes_with_the_llama_formula_keep_their_results_and_dtypes(family, name):
    for x_dtype, weight_dtype in torch.cartesian_prod(torch.arange(3), torch.arange(3)).tolist():
        dtypes = torch.float32, torch.bfloat16, torch.float16
        module, x = (
            norm(family, name, 16, 0.1).to(dtypes[weight_dtype]),
            torch.randn(2, 16).to(dtypes[x_dtype]),
        )
        expected = module(x)
        assert swap_norms(module) == [""]
        torch.testing.assert_close(module(x), expected, atol=0.03, rtol=0.03)
    module.double()
    assert module(x.double()).dtype == torch.float64


@pytest.mark.parametrize(
    ("family", "name", "arguments"),
    [
        ("gemma", "GemmaRMSNorm", [16]),
        ("mamba2", "Mamba2RMSNormGated", [16, 16]),
        ("cohere", "CohereLayerNorm", [16]),
        ("nemotron", "NemotronLayerNorm1P", [16]),
    ],
)
def test_look_alikes_are_left_alone(family, name, arguments):
    module = norm(family, name, *arguments)
    assert swap_norms(module) == [] and type(module).__module__.startswith("transformers")


def test_a_model_with_no_weights_yet_is_swapped():
    with torch.device("meta"):
        assert swap_norms(norm("llama", "LlamaRMSNorm", 16)) == [""]
