"""What transformers and peft make of the checkpoints that tnsr writes."""
import os
import subprocess

import peft
import pytest
import torch
import transformers

TOKENS = torch.arange(12).reshape(2, 6)


def tnsr(*words):
    subprocess.run([os.path.join(os.environ["TNSR_BUILD"], "tnsr"), *words], check=True)


def make(folder, seed, dtype):
    torch.manual_seed(seed)
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(
        vocab_size=100, hidden_size=32, intermediate_size=64, num_hidden_layers=2,
        num_attention_heads=4)).to(dtype)
    model.save_pretrained(folder, max_shard_size="20KB")
    assert os.path.exists(f"{folder}/model.safetensors.index.json")
    return load(folder)


def load(folder):
    model, report = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="auto",
                                                                      output_loading_info=True)
    assert not any(report.values()), report
    return model.eval()


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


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
