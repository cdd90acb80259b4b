import copy
import importlib
import inspect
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
    for parameter in module.parameters():
        torch.nn.init.normal_(parameter)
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


SIZES = {
    "hidden_size": 16,
    "intermediate_size": 24,
    "vocab_size": 20,
    "num_hidden_layers": 1,
    "pad_token_id": 0,
}
HEADS = {"num_attention_heads": 2, "num_key_value_heads": 2, "bos_token_id": 1, "eos_token_id": 2}
HYBRID = {
    "num_hidden_layers": 2,
    "layer_types": ["linear_attention", "full_attention"],
    "head_dim": 8,
    **dict.fromkeys(["linear_key_head_dim", "linear_value_head_dim"], 8),
    **dict.fromkeys(["linear_num_key_heads", "linear_num_value_heads"], 2),
}


@pytest.mark.parametrize(
    ("family", "settings", "ops"),
    [
        ("qwen3_next", HYBRID | {"mlp_only_layers": [0, 1]}, "rms_norm layer_norm_fwd_1pass"),
        ("qwen3_5_text", HYBRID, "rms_norm layer_norm_fwd_1pass"),
        ("gemma2", {"head_dim": 8}, "rms_norm"),
        ("gemma3_text", {"head_dim": 8}, "rms_norm"),
        ("cohere", {"use_qk_norm": True}, "layer_norm"),
        ("olmo", {}, "layer_norm"),
        ("nemotron", {}, "layer_norm"),
    ],
)
def test_every_norm_of_an_architecture_runs_a_kernel_and_changes_no_number(family, settings, ops, caplog):
    config = transformers.AutoConfig.for_model(family, **SIZES | HEADS | settings)
    model = transformers.AutoModelForCausalLM.from_config(config)
    for parameter in model.parameters():
        torch.nn.init.normal_(parameter, std=0.5)
    norms = [name for name, module in model.named_modules() if "Norm" in type(module).__name__]
    expected, state = loss_and_gradients(model), list(model.state_dict())
    assert swap_norms(model) == norms == swap_norms(model) and "tiletune" not in caplog.text
    with runtime.trace() as calls:
        torch.testing.assert_close(loss_and_gradients(model), expected, atol=2e-4, rtol=2e-4)
    assert {choice.workload.op for choice in calls[: len(norms)]} == set(ops.split())
    assert list(model.state_dict()) == state


FORMULAS = pytest.mark.parametrize(
    ("family", "name", "arguments", "inputs"),
    [
        ("llama", "LlamaRMSNorm", [16, 0.1], 1),
        ("olmo2", "Olmo2RMSNorm", [16, 0.1], 1),
        ("t5", "T5LayerNorm", [16, 0.1], 1),
        ("gemma2", "Gemma2RMSNorm", [16, 0.1], 1),
        ("gemma3n", "Gemma3nRMSNorm", [16, 0.1, False], 1),
        ("cohere", "CohereLayerNorm", [16, 0.1], 1),
        ("cohere", "CohereLayerNorm", [(2, 16), 0.1], 1),
        ("olmo", "OlmoLayerNorm", [16], 1),
        ("nemotron", "NemotronLayerNorm1P", [16, 0.1], 1),
        ("qwen3_next", "Qwen3NextRMSNormGated", [16, 0.1], 2),
        ("mamba2", "Mamba2RMSNormGated", [16, 8, 0.1], 2),
    ],
)


@FORMULAS
def test_a_class_keeps_its_results_and_dtypes(family, name, arguments, inputs):
    original = norm(family, name, *arguments)
    module = copy.deepcopy(original)
    assert swap_norms(module) == [""]
    half, bf16, fp32 = torch.float16, torch.bfloat16, torch.float32
    for dtype, weight_dtype in (fp32, fp32), (bf16, fp32), (fp32, bf16), (half, bf16), (torch.float64, fp32):
        if family == "nemotron" and (weight_dtype != fp32 or dtype == torch.float64):
            continue  # PyTorch's layer_norm refuses these pairs.
        given = torch.randn(inputs, 3, 2, 16).to(dtype)
        with runtime.trace() as calls, torch.no_grad():
            y = module.to(weight_dtype)(*given)
        torch.testing.assert_close(y, original.to(weight_dtype)(*given), atol=0.03, rtol=0.03)
        assert len(calls) == (dtype != torch.float64)


@FORMULAS
def test_a_transposed_input_gives_the_layout_that_a_later_view_expects(family, name, arguments, inputs):
    original, given = norm(family, name, *arguments), torch.randn(inputs, 3, 4, 2, 16).transpose(1, 2)
    module = copy.deepcopy(original)
    swap_norms(module)
    with runtime.trace() as calls:
        torch.testing.assert_close(module(*given), original(*given), check_stride=True)
    assert len(calls) == 1


@FORMULAS
def test_what_worked_on_a_class_works_after_the_swap(family, name, arguments, inputs):
    original, given = norm(family, name, *arguments), torch.randn(inputs, 3, 2, 16).unbind()
    module, expected = copy.deepcopy(original), original(*given)
    with torch.inference_mode():
        swap_norms(module)
    assert inspect.signature(module.forward) == inspect.signature(original.forward)
    named = dict(zip(inspect.signature(module.forward).parameters, given, strict=True))
    torch.compiler.reset()
    for twin in pickle.loads(pickle.dumps(module)), torch.compile(module, backend="eager", fullgraph=True):
        with runtime.trace() as calls:
            torch.testing.assert_close(twin(**named), expected)
        assert len(calls) == 1
    torch.testing.assert_close(torch.vmap(module)(*given), expected)
    assert type(module)(*arguments)(*given).shape == expected.shape
    try:
        torch.jit.script(original)
    except Exception:
        assert name not in ("LlamaRMSNorm", "Gemma2RMSNorm")
    else:
        torch.testing.assert_close(torch.jit.script(module)(**named), expected)


def test_a_gate_that_is_left_out_or_broadcast_goes_to_the_original():
    module, x = norm("mamba2", "Mamba2RMSNormGated", 16, 16), torch.randn(2, 16)
    calls = [(x,), (x, None), (x, x[0])]
    expected = [module(*call) for call in calls]
    assert swap_norms(module) == [""]
    torch.testing.assert_close([module(*call) for call in calls], expected)


def test_a_norm_with_a_unit_offset_is_no_rms_norm_to_code_that_resets_weights():
    module = norm("gemma2", "Gemma2RMSNorm", 16)
    swap_norms(module)
    assert not isinstance(module, torch.nn.RMSNorm) and not hasattr(module, "reset_parameters")


@pytest.mark.parametrize("family", ["gemma2", "nemotron"])
@pytest.mark.parametrize("has_shapes", [False, True])
def test_a_model_that_zero_3_has_partitioned_keeps_its_numbers(family, has_shapes):
    config = transformers.AutoConfig.for_model(family, **SIZES | HEADS, head_dim=8)
    model = transformers.AutoModelForCausalLM.from_config(config)
    whole = {one: torch.nn.init.normal_(one, std=0.5).data for one in model.parameters()}
    expected = loss_and_gradients(model)
    for one in whole:
        vars(one).update({"ds_shape": one.shape} if has_shapes else {})
        one.data = torch.empty(0)
    swapped = swap_norms(model)
    for one, data in whole.items():
        one.data = data
    with runtime.trace() as calls:
        torch.testing.assert_close(loss_and_gradients(model), expected, atol=2e-4, rtol=2e-4)
    assert bool(swapped) == (has_shapes or family == "nemotron") and len(calls) == 2 * len(swapped)


def test_nemotron_rounds_one_plus_its_weight_as_before():
    original, x = norm("nemotron", "NemotronLayerNorm1P", 64).bfloat16(), torch.randn(4, 64).bfloat16()
    torch.nn.init.constant_(original.weight, 2**-8 - 2**-12)  # In bf16, 1 plus this is 1.
    module = copy.deepcopy(original)
    assert swap_norms(module) == [""]
    with runtime.trace() as calls:
        y = module(x)
        torch.nn.init.zeros_(module.weight)
        assert torch.equal(module(x), y)
    torch.testing.assert_close(y, original(x), atol=0.02, rtol=0.02)
    assert len(calls) == 2


def test_a_model_with_no_weights_yet_is_swapped():
    with torch.device("meta"):
        assert swap_norms(norm("llama", "LlamaRMSNorm", 16)) == [""]
