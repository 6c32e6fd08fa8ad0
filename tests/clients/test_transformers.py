"""What transformers and peft make of the checkpoints that tnsr writes."""
import json
import os
import subprocess

import peft
import pytest
import safetensors.torch
import torch
import transformers

TOKENS = torch.arange(12).reshape(2, 6)


def tnsr(*words):
    subprocess.run([os.path.join(os.environ["TNSR_BUILD"], "tnsr"), *words], check=True)


def make(folder, seed, dtype, **settings):
    torch.manual_seed(seed)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(
        vocab_size=100, hidden_size=32, intermediate_size=64, num_hidden_layers=2,
        num_attention_heads=4, **settings)).to(dtype)
    model.save_pretrained(folder, max_shard_size="20KB")
    assert os.path.exists(f"{folder}/model.safetensors.index.json")
    return load(folder)


def load(folder):
    model, report = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="auto",
                                                                      output_loading_info=True)
    assert not any(report.values()), report
    return model.eval()


@pytest.mark.parametrize("size", ["30K", "5G"])
def test_a_resharded_checkpoint_loads(size):
    base = make("base", 0, torch.bfloat16)
    tnsr("convert", "base/", "--max-file-size", size, "-o", "out/")
    assert torch.equal(load("out")(TOKENS).logits, base(TOKENS).logits)


def test_an_average_loads():
    a, b = (make(name, seed, torch.bfloat16).state_dict() for seed, name in enumerate("ab"))
    tnsr("run-op", "--each", "-e", "0.75*a + 0.25*b", "a=a/", "b=b/", "-o", "out/")
    for name, values in load("out").state_dict().items():
        assert torch.equal(values, (0.75 * a[name].float() + 0.25 * b[name].float()).bfloat16())


@pytest.mark.parametrize("dtype, tolerance", [(torch.float32, 1e-5), (torch.bfloat16, 1e-2)])
def test_a_merged_adapter_gives_pefts_logits(dtype, tolerance):
    base = make("base", 0, dtype)
    before = base(TOKENS).logits
    adapted = peft.get_peft_model(base, peft.LoraConfig(r=4, lora_alpha=8, target_modules="all-linear",
                                                        init_lora_weights=False))
    adapted.save_pretrained("lora")
    tnsr("run-op", "--each", "-e", "w + 2*(B @ A)", "w=base/:{}.weight",
         "A=lora/:base_model.model.{}.lora_A.weight",
         "B=lora/:base_model.model.{}.lora_B.weight", "--keep-rest", "-o", "merged/")
    want = adapted.merge_and_unload().eval()(TOKENS).logits
    assert (want - before).abs().max() > 10 * tolerance
    torch.testing.assert_close(load("merged")(TOKENS).logits, want, atol=tolerance, rtol=0)


def same_logits(got, want, tolerance=2e-5):
    torch.testing.assert_close(got.eval()(TOKENS).logits, want.eval()(TOKENS).logits, atol=tolerance, rtol=0)


def gpt2(folder, seed, dtype):
    torch.manual_seed(seed)
    transformers.GPT2LMHeadModel(transformers.GPT2Config(
        vocab_size=100, n_embd=32, n_layer=2, n_head=4, bos_token_id=0,
        eos_token_id=0)).to(dtype).save_pretrained(folder)
    return load(folder)


def adapt(base, folder, **settings):
    """With values in all that it trains."""
    adapted = peft.get_peft_model(base, peft.LoraConfig(**{"r": 4, "lora_alpha": 6, **settings}))
    for parameter in adapted.parameters():
        if parameter.requires_grad:
            parameter.data += torch.randn_like(parameter) / 20
    adapted.save_pretrained(folder)
    return adapted


BASES = {"llama": lambda *words: make(*words, attention_bias=True), "gpt2": gpt2,
         "tied": lambda *words: make(*words, tie_word_embeddings=True)}
WORDS = ["embed_tokens", "lm_head", "q_proj"]


@pytest.mark.filterwarnings("ignore::UserWarning")
@pytest.mark.parametrize("base, settings", [
    ("llama", {"target_modules": "all-linear"}), ("llama", {"use_rslora": True}),
    ("llama", {"use_dora": True}),
    ("llama", {"rank_pattern": {"q_proj": 2, r"layers\.1\.self_attn\.[vk]_proj": 7}, "use_rslora": True,
               "alpha_pattern": {"^model.layers.0.self_attn.q_proj": 1, "v_proj": 20}}),
    ("llama", {"modules_to_save": ["lm_head", "norm"]}), ("llama", {"bias": "all"}),
    ("llama", {"bias": "lora_only"}),
    ("llama", {"lora_bias": True}), ("llama", {"target_modules": WORDS}),
    ("llama", {"init_lora_weights": "gaussian"}),
    ("llama", {"target_modules": WORDS, "use_dora": True}),
    ("tied", {"target_modules": ["embed_tokens"]}), ("tied", {"target_modules": WORDS}),
    ("tied", {"modules_to_save": ["lm_head"]}), ("tied", {"modules_to_save": ["embed_tokens"]}),
    ("tied", {"modules_to_save": ["embed_tokens", "lm_head"]}),
    ("tied", {"modules_to_save": ["embed_tokens"], "ensure_weight_tying": True}),
    ("gpt2", {}), ("gpt2", {"target_modules": ["attn.c_proj"]}),
    ("gpt2", {"target_modules": "all-linear", "use_dora": True}),
    ("gpt2", {"target_modules": ["attn.c_proj", "lm_head", "wpe"]})])
def test_each_setting_of_an_adapter_merges_as_peft_does(base, settings):
    adapt(BASES[base]("base", 0, torch.float32), "lora", **settings)
    tnsr("convert", "base/", "--lora", "lora", "-o", "merged/")
    want = peft.PeftModel.from_pretrained(load("base"), "lora").merge_and_unload()
    assert (want.eval()(TOKENS).logits - load("base")(TOKENS).logits).abs().max() > 1e-3
    same_logits(load("merged"), want)


@pytest.mark.filterwarnings("ignore::UserWarning")
def test_an_adapter_with_a_grown_vocabulary_in_bf16():
    base = make("base", 0, torch.bfloat16)
    base.resize_token_embeddings(104)
    want = adapt(base, "lora", target_modules=WORDS).merge_and_unload()
    tnsr("convert", "base/", "--lora", "lora", "-o", "merged/")
    assert load("merged").dtype == torch.bfloat16
    same_logits(load("merged"), want, 1e-2)


@pytest.mark.parametrize("use_dora", [False, True])
def test_adapters_of_convolutions(use_dora):
    nn = torch.nn
    base = nn.Sequential(nn.Conv1d(4, 4, 3), nn.Conv2d(4, 6, (3, 2)), nn.Conv2d(6, 6, 1), nn.Conv3d(2, 3, 2))
    safetensors.torch.save_file(base.state_dict(), "base.safetensors")
    want = adapt(base, "lora", target_modules=list("0123"), use_dora=use_dora).merge_and_unload()
    tnsr("convert", "base.safetensors", "--lora", "lora", "-o", "merged.safetensors")
    torch.testing.assert_close(safetensors.torch.load_file("merged.safetensors"), dict(want.state_dict()))


def quantise(folder, settings, encode):
    """Saves the model in `folder` again, as `encode` has its tensors."""
    model, tensors = load(folder), {}
    for name, values in model.state_dict().items():
        tensors.update(encode(name, values) or {name: values})
    os.mkdir("q")
    safetensors.torch.save_file(tensors, "q/model.safetensors", {"format": "pt"})
    with open("q/config.json", "w") as file:
        json.dump({**model.config.to_dict(), "quantization_config": settings}, file, indent=2)


def as_transformers_has_it(**options):
    return transformers.AutoModelForCausalLM.from_pretrained("q", dtype=torch.bfloat16, **options)


def in_fp8(name, values):
    if "proj" in name:
        scales = values.float().reshape(len(values) // 16, 16, -1, 16).abs().amax((1, 3)) / 448
        codes = (values / scales.repeat_interleave(16, 0).repeat_interleave(16, 1)).to(torch.float8_e4m3fn)
        return {name: codes, name + "_scale_inv": scales}


def test_a_dequantised_fp8_checkpoint_loads():
    make("base", 0, torch.bfloat16)
    quantise("base", {"quant_method": "fp8", "weight_block_size": [16, 16], "activation_scheme": "dynamic"},
             in_fp8)
    tnsr("convert", "q/", "--dtype", "bf16", "-o", "plain/")
    want = as_transformers_has_it(quantization_config=transformers.FineGrainedFP8Config(dequantize=True))
    same_logits(load("plain").bfloat16(), want.bfloat16(), 0)
    want = adapt(load("plain"), "lora").merge_and_unload()
    tnsr("convert", "q/", "--lora", "lora", "-o", "merged/")
    same_logits(load("merged"), want, 1e-2)


def in_mxfp4(name, values):
    if name.endswith("_proj"):
        shape = len(values), values.shape[2], values.shape[1] // 32
        return {name + "_blocks": torch.randint(256, (*shape, 16), dtype=torch.uint8),
                name + "_scales": torch.randint(120, 124, shape, dtype=torch.uint8)}


def test_a_dequantised_mxfp4_checkpoint_loads():
    transformers.GptOssForCausalLM(transformers.GptOssConfig(
        vocab_size=100, hidden_size=64, intermediate_size=32, num_hidden_layers=2, num_attention_heads=4,
        head_dim=16,
        num_key_value_heads=2, num_local_experts=4, num_experts_per_tok=2)).bfloat16().save_pretrained("base")
    quantise("base", {"quant_method": "mxfp4"}, in_mxfp4)
    tnsr("convert", "q/", "--dtype", "bf16", "-o", "plain/")
    models = load("plain"), \
        as_transformers_has_it(quantization_config=transformers.Mxfp4Config(dequantize=True))
    for model in models:
        model.set_experts_implementation("eager")
    same_logits(*models, 0)


@pytest.mark.parametrize("is_tied", [False, True])
def test_a_grown_and_a_patched_checkpoint_load(is_tied):
    base = make("base", 0, torch.bfloat16, tie_word_embeddings=is_tied)
    tnsr("run-op", "--each", "-e", "concat([x, zeros((4, 32), 'f32')])", "x=base/", "--exclude", "*layers*",
         "--exclude", "*norm*",
         "--keep-rest", "--config", "vocab_size=104", "-o", "grown/")
    assert load("grown").dtype == torch.bfloat16
    assert torch.equal(load("grown")(TOKENS).logits, torch.nn.functional.pad(base(TOKENS).logits, (0, 4)))
    tnsr("create", "full", "2", "--shape", "32", "--dtype", "bf16", "-o", "base/:model.norm.weight")
    assert torch.equal(load("base")(TOKENS).logits, 2 * base(TOKENS).logits)
    tnsr("create", "zeros", "--shape", "100,32", "--dtype", "bf16", "-o", "base/:lm_head.weight")
    assert not load("base")(TOKENS).logits.any() and load("base").model.embed_tokens.weight.any()


def test_a_soup_of_a_trainers_checkpoints_loads():
    models = [make(f"checkpoint-{seed}", seed, torch.bfloat16, tie_word_embeddings=True).state_dict()
              for seed in range(4)]
    tnsr("run-op", "--each", "-e", "mean(x, 0)", "x=checkpoint-*/", "-o", "soup/")
    for name, values in load("soup").state_dict().items():
        assert torch.equal(values, torch.stack([own[name] for own in models]).double().mean(0).bfloat16())


def test_an_extracted_adapter_loads_in_peft():
    tuned = adapt(make("base", 0, torch.float32), "first").merge_and_unload()
    tuned.save_pretrained("tuned")
    tnsr("run-op", "--each", "-e", 'u, s, vt = svd(t - w, rank=4); {"lora_A": vt, "lora_B": u * s}',
         "w=base/", "t=tuned/", "--include", "*[qv]_proj*",
         "--rename", r"s/(.*)weight.(lora_.)/base_model.model.\1\2.weight/", "-o",
         "adapter_model.safetensors")
    with open("adapter_config.json", "w") as file:
        json.dump({"peft_type": "LORA", "r": 4, "lora_alpha": 4, "target_modules": ["q_proj", "v_proj"]},
                  file)
    same_logits(peft.PeftModel.from_pretrained(load("base"), "."), tuned)
