import json
import subprocess
import sys
from importlib.util import find_spec
from pathlib import Path

import architectures
import peft
import pytest
import tiny
import torch
import transformers
from safetensors.torch import load_file, save_file

import unlearner
from unlearner import Hardware, InputError
from unlearner.data.example import Example
from unlearner.models import open_checkpoint
from unlearner.models.budget import Budget

CASES = Path(__file__).parents[3] / "shared" / "cases"
BRIEF = {"method": "npo", "settings": {"epochs": 1, "lr": 0.02}, "audit": False}
IDS = torch.arange(3, 15)[None]
KINDS = ["experts", "transposed_experts", "with_eyes", "uneven"]


def stored(folder):
    return {k: v for file in folder.glob("model*.safetensors") for k, v in load_file(file).items()}


def changed(before, after):
    old, new = stored(before), stored(after)
    assert {k: (v.shape, v.dtype) for k, v in old.items()} == {
        k: (v.shape, v.dtype) for k, v in new.items()
    }
    return [name for name in old if not torch.equal(old[name], new[name])]


def loaded(folder):
    [name] = json.loads((folder / "config.json").read_bytes())["architectures"]
    model, outcome = getattr(transformers, name).from_pretrained(folder, output_loading_info=True)
    assert not outcome["missing_keys"]
    return model


@pytest.mark.parametrize("kind", KINDS)
def test_the_folder_that_comes_out_is_the_one_that_went_in(kind, record_files, tmp_path):
    network = getattr(architectures, kind)().bfloat16()
    folder = tiny.save(tmp_path / "in", network)
    for name in ("LICENSE.txt", "Notice", "preprocessor_config.json", "train.json"):
        (folder / name).write_text("{}")
    options = BRIEF | {"method": "default"}
    result = unlearner.forget(**record_files, model=folder, out=tmp_path / "out", **options)
    names = {path.name for path in result.model_dir.iterdir()}
    assert names - {"README.md"} == {path.name for path in folder.iterdir()} - {"train.json"}
    again = loaded(result.model_dir)
    assert (type(again), again.dtype) == (type(network), torch.bfloat16)
    touched = changed(folder, result.model_dir)
    assert touched
    assert any("experts" in name for name in touched) == ("experts" in kind)
    assert not any("vision" in name for name in touched)
    assert any("picture" in note for note in result.report.warnings) == (kind == "with_eyes")


@pytest.mark.parametrize("tune", ["lora", "full"])
@pytest.mark.parametrize("method", ["rmu", "npo"])
def test_other_methods_reach_the_experts(method, tune, record_files, tmp_path):
    folder = tiny.save(tmp_path / "in", architectures.experts())
    options = {"method": method, "settings": {"epochs": 1, "tune": tune}, "audit": False}
    result = unlearner.forget(**record_files, model=folder, out=tmp_path / "out", **options)
    assert any("experts" in name for name in changed(folder, result.model_dir))


def test_each_tensor_keeps_its_precision_and_none_is_dropped(record_files, tmp_path):
    folder = tiny.save(tmp_path / "in", tiny.model().bfloat16())
    tensors = {k: v.float() if "norm" in k else v.clone() for k, v in stored(folder).items()}
    tensors |= {
        "mtp.fc.weight": torch.ones(2, 2),
        "lm_head.weight": tensors["model.embed_tokens.weight"].clone(),
    }
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    options = BRIEF | {"settings": {"epochs": 1, "tune": "full", "lr": 0.02}}
    result = unlearner.forget(**record_files, model=folder, out=tmp_path / "out", **options)
    touched, new = changed(folder, result.model_dir), stored(result.model_dir)
    assert "lm_head.weight" in touched
    assert torch.equal(new["lm_head.weight"], new["model.embed_tokens.weight"])
    assert any("mtp.fc.weight" in note for note in result.report.warnings)


@pytest.mark.parametrize("dtype", ["float32", "float16"])
def test_another_precision_can_be_asked_for(dtype, record_files, tmp_path):
    folder = tiny.save(tmp_path / "in", tiny.model().bfloat16())
    options = BRIEF | {"dtype": dtype, "hardware": Hardware(bfloat16=True)}
    result = unlearner.forget(**record_files, model=folder, out=tmp_path / "out", **options)
    assert {tensor.dtype for tensor in stored(result.model_dir).values()} == {getattr(torch, dtype)}
    assert loaded(result.model_dir).dtype == getattr(torch, dtype)


def test_the_audit_sees_what_rounding_undoes(taught_model, record_files, tmp_path):
    folder = tiny.save(tmp_path / "in", open_checkpoint(taught_model).merged().bfloat16())
    options = {"method": "ga", "settings": {"epochs": 1, "lr": 1e-12}}
    result = unlearner.forget(**record_files, model=folder, out=tmp_path / "out", **options)
    assert not changed(folder, result.model_dir)
    assert result.report.verdict == "not_forgotten"


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float16])
def test_weights_held_in_sixteen_bits_keep_the_short_cuts(kind, dtype, tmp_path):
    checkpoint = open_checkpoint(tiny.save(tmp_path, getattr(architectures, kind)().to(dtype)))
    wide, narrow = (checkpoint.load(Budget(half=half)) for half in (False, True))
    assert narrow.model.get_output_embeddings().weight.dtype == dtype
    assert narrow.abilities == wide.abilities
    examples = [Example(*pair) for pair in tiny.RECORDS[:4]]
    for exact, rough in zip(wide.score(examples), narrow.score(examples), strict=True):
        assert abs(exact - rough).max() < 0.1
    assert len(narrow.generate(examples, 3)) == 4


def adapted(network, folder, **options):
    torch.manual_seed(1)
    config = peft.LoraConfig(init_lora_weights=False, task_type="CAUSAL_LM", **options)
    model = peft.get_peft_model(network, config)
    model.save_pretrained(folder)
    return model(input_ids=IDS).logits


def assert_runs_as(expected, model, **options):
    logits = open_checkpoint(model, **options).merged()(input_ids=IDS).logits
    torch.testing.assert_close(logits, expected, atol=1e-4, rtol=0)


def test_an_adapter_on_the_whole_model_or_on_its_language_tower_attaches(tmp_path):
    base = tiny.save(tmp_path / "base", architectures.with_eyes())
    whole = adapted(loaded(base), tmp_path / "whole", target_modules=["q_proj"])
    assert_runs_as(whole, tmp_path / "whole")
    model = loaded(base)
    tower = transformers.MistralForCausalLM(model.config.text_config).eval()
    tower.model, tower.lm_head = model.get_decoder(), model.lm_head
    alone = adapted(tower, tmp_path / "alone", target_modules=["q_proj"])
    assert_runs_as(alone, tmp_path / "alone", base=base)


def test_base_stands_in_for_one_that_is_gone(record_files, tmp_path, command):
    base = tiny.save(tmp_path / "base")
    adapted(loaded(base), tmp_path / "adapter", target_modules=["q_proj"])
    base = base.rename(tmp_path / "moved")
    options = {**record_files, **BRIEF, "out": tmp_path / "out"}
    with pytest.raises(InputError, match="--base"):
        unlearner.forget(model=tmp_path / "adapter", **options)
    with pytest.raises(InputError, match="it is that model itself"):
        unlearner.forget(model=base, base=base, **options)
    result = unlearner.forget(model=tmp_path / "adapter", base=base, adapter=True, **options)
    assert open_checkpoint(result.model_dir).source.root.folder == base
    assert command("ask", result.out, "Who?", "--base", base)[0] == 0


def declare(folder, **quantisation):
    settings = json.loads((folder / "config.json").read_bytes())
    (folder / "config.json").write_text(
        json.dumps(settings | {"quantization_config": quantisation})
    )


def in_fp8(folder):
    tensors = stored(tiny.save(folder, tiny.model().bfloat16()))
    for name in [name for name in tensors if "_proj" in name]:
        scales = torch.full([size // 16 for size in tensors[name].shape], 0.25)
        tensors |= {name: (4 * tensors[name]).to(torch.float8_e4m3fn), f"{name}_scale_inv": scales}
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    declare(folder, quant_method="fp8", weight_block_size=[16, 16], activation_scheme="dynamic")
    name = "model.layers.0.self_attn.k_proj.weight"
    return name, tensors[name].float() / 4


def in_mxfp4(folder):
    tensors = stored(tiny.save(folder, architectures.transposed_experts().bfloat16()))
    tensors = {name: tensor.clone() for name, tensor in tensors.items()}
    for name in [name for name in tensors if "experts" in name and name.endswith("_proj")]:
        count, _, outputs = tensors.pop(name).shape
        # Each half of the byte 0x22 stands for 1, and the scale 123 for a sixteenth.
        tensors[f"{name}_blocks"] = torch.full((count, outputs, 1, 16), 0x22, dtype=torch.uint8)
        tensors[f"{name}_scales"] = torch.full((count, outputs, 1), 123, dtype=torch.uint8)
    save_file(tensors, folder / "model.safetensors", metadata={"format": "pt"})
    declare(folder, quant_method="mxfp4")
    return "model.layers.0.mlp.experts.down_proj", torch.full((4, 32, 32), 1 / 16)


def in_nf4(folder):
    bitsandbytes = pytest.importorskip("bitsandbytes")
    config = transformers.BitsAndBytesConfig(load_in_4bit=True, bnb_4bit_quant_type="nf4")
    model = transformers.AutoModelForCausalLM.from_pretrained(
        tiny.save(folder.with_name("plain")), quantization_config=config, device_map="cpu"
    )
    tiny.save(folder, model)
    weight = model.get_parameter(name := "model.layers.0.self_attn.k_proj.weight")
    return name, bitsandbytes.functional.dequantize_4bit(weight.data, weight.quant_state)


@pytest.mark.parametrize("quantise", [in_fp8, in_mxfp4, in_nf4])
def test_a_quantised_checkpoint_is_read_as_plain_weights(quantise, record_files, tmp_path):
    name, expected = quantise(folder := tmp_path / "in")
    torch.testing.assert_close(open_checkpoint(folder).merged().get_parameter(name), expected)
    result = unlearner.forget(**record_files, model=folder, out=tmp_path / "out", **BRIEF)
    assert not hasattr(loaded(result.model_dir).config, "quantization_config")
    assert any("quantised" in note for note in result.report.warnings)


def test_an_adapter_on_a_four_bit_base_runs(tmp_path):
    in_nf4(tmp_path / "base")
    base = open_checkpoint(tmp_path / "base").merged()
    expected = adapted(base, tmp_path / "adapter", target_modules=["q_proj"])
    assert_runs_as(expected, tmp_path / "adapter")


def test_other_quantisations_say_what_to_give_instead(tmp_path):
    declare(tiny.save(tmp_path), quant_method="awq")
    with pytest.raises(InputError, match=r"awq.*Give the model that it was made from"):
        open_checkpoint(tmp_path)


@pytest.mark.slow
def test_seventeen_published_families(record_files, tmp_path):
    if not (CASES / "families.py").exists() or not find_spec("trl"):
        pytest.skip("needs the shared cases, and trl for their templates")
    subprocess.run([sys.executable, CASES / "families.py", tmp_path / "in"], check=True)
    for folder in sorted((tmp_path / "in").iterdir()):
        out, options = tmp_path / folder.name, {"settings": {"epochs": 1, "lr": 0.02}}
        result = unlearner.forget(**record_files, model=folder, out=out, **options)
        assert changed(folder, result.model_dir)
        assert type(loaded(result.model_dir)) is type(loaded(folder))
        assert (result.model_dir / "USE_POLICY.md").exists()
        models = {"model": result.model_dir, "original": folder}
        audit = unlearner.audit(**record_files, **models, out=tmp_path / "audit", overwrite=True)
        assert audit.report.verdict == "not_known"
