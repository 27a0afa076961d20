import gc
from dataclasses import replace

import pytest
import tiny
import torch
import transformers
from hypothesis import given, settings
from hypothesis import strategies as st

import unlearner
from unlearner import Hardware, InputError, Progress
from unlearner.data.example import Example
from unlearner.data.training import ForgetItem, TrainingData
from unlearner.methods.catalogue import configure
from unlearner.models import LM, open_checkpoint, store
from unlearner.models.architecture import blocks
from unlearner.models.budget import Budget, MemoryNeeds, fit
from unlearner.training.trainer import Run

EXAMPLES = [Example(*pair) for pair in tiny.RECORDS]
DATA = TrainingData([ForgetItem(example) for example in EXAMPLES[:8]], EXAMPLES[8:])
STEADY = {"batch_size": 4, "epochs": 2, "early_stop": False}
with torch.device("meta"):
    SEVEN_B = transformers.LlamaForCausalLM(transformers.LlamaConfig())


def trained(lm, method, **changes):
    configure(method, STEADY | changes).apply(lm, DATA, Run(0, Progress()))
    return torch.cat(lm.logprobs([lm.encode(example) for example in EXAMPLES]))


def budget(gigabytes, processes=1, copies=1, **hardware):
    needs = MemoryNeeds(SEVEN_B, copies, hardware.get("four_bit", False))
    return fit(needs, gigabytes * 1e9, "cuda", processes, Hardware(**hardware))


def test_less_memory_brings_smaller_packs_then_checkpointing_then_shards():
    roomy, snug, tight = budget(140), budget(40), budget(31)
    assert roomy.pack_tokens > snug.pack_tokens
    assert roomy.cache_tokens > snug.cache_tokens > tight.cache_tokens
    assert [budget.checkpointing for budget in (roomy, snug, tight)] == [False, False, True]
    assert not budget(40, processes=4).sharded
    assert budget(24, processes=4).sharded
    assert budget(80, processes=4, copies=4).sharded
    assert not budget(12, four_bit=True).sharded
    for hardware in ({}, {"processes": 4, "engine": "ddp"}):
        with pytest.raises(InputError, match="needs about 3"):
            budget(24, **hardware)


@pytest.mark.parametrize("is_quick", [False, True])
def test_eight_billion_weights_fit_24_gigabytes_in_their_own_precision(monkeypatch, is_quick):
    monkeypatch.setattr(torch.cpu, "get_capabilities", lambda: {"avx512_bf16": is_quick})
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda _: (8, 0))
    sizes = {"vocab_size": 128256, "intermediate_size": 14336, "num_key_value_heads": 8}
    with torch.device("meta"):
        outline = transformers.LlamaForCausalLM(transformers.LlamaConfig(**sizes))

    def fitted(device, gigabytes, bfloat16=None, **settings):
        needs = replace(configure("default", settings).needs(outline), precision=torch.bfloat16)
        return fit(needs, gigabytes * 1e9, device, 1, Hardware(bfloat16=bfloat16))

    assert fitted("cuda", 23.5).half
    assert fitted("cpu", 23.5).half
    assert not fitted("cpu", 23.5).prepacked
    assert fitted("cpu", 80).half == fitted("cpu", 80).prepacked == is_quick
    assert fitted("cpu", 80, bfloat16=True).half
    assert not fitted("cpu", 80, bfloat16=False).half
    assert not fitted("cuda", 400, tune="full").half


@pytest.mark.parametrize("shape", ["llama", "gpt2", "gemma2", "bloom"])
@pytest.mark.parametrize(("method", "tune"), [("npo", "full"), ("npo", "lora"), ("rmu", "full")])
def test_checkpointing_recomputes_and_changes_no_result(shape, method, tune):
    results, calls = [], []
    for checkpointing in (False, True):
        network = tiny.model(shape).requires_grad_(False)
        lm = LM(network, tiny.tokenizer(), Budget(checkpointing=checkpointing))
        first = next(blocks(network)[-1 if method == "npo" else 0].children())
        first.register_forward_pre_hook(lambda *_, on=checkpointing: calls.append(on))
        results.append(trained(lm, method, tune=tune))
    torch.testing.assert_close(*results, atol=1e-4, rtol=0)
    assert calls.count(True) > calls.count(False)


@pytest.mark.parametrize("shape", ["llama", "gpt2", "gemma2", "windowed"])
@pytest.mark.parametrize("retain", ["activations", "kl"])
def test_rmu_starts_from_cached_blocks_and_gets_the_same_result(monkeypatch, shape, retain):
    def run(**changes):
        lm, ran = tiny.lm(shape, **{"n_layer" if shape == "gpt2" else "num_hidden_layers": 6}), []
        for index, block in enumerate(blocks(lm.model)):
            block.mlp.register_forward_hook(lambda *_, at=index: ran.append(at))
        configure("rmu", STEADY | {"layer": 4, "retain": retain, "scale": 3} | changes).apply(
            lm, DATA, Run(0, Progress())
        )
        counts = [ran.count(index) for index in range(6)]
        return counts, torch.cat(lm.logprobs([lm.encode(example) for example in EXAMPLES]))

    (counts, cached), (longer, _) = run(), run(epochs=4)
    assert longer[:2] == counts[:2]
    assert longer[2] > counts[2]
    assert (counts[5] == 0) == (retain == "activations")
    monkeypatch.setattr("unlearner.methods.objective.with_lower_blocks", lambda _, rows, *a: rows)
    uncached_counts, uncached = run()
    assert uncached_counts[0] > counts[0]
    torch.testing.assert_close(cached, uncached, atol=2e-3, rtol=0)


@pytest.mark.parametrize("method", ["npo", "dpo", "undial", "rmu", "duet", "default"])
def test_no_second_model_is_held(taught_model, record_files, tmp_path, method):
    def models():
        gc.collect()
        networks = (o for o in gc.get_objects() if type(o) is transformers.LlamaForCausalLM)
        return sum(model.device.type != "meta" for model in networks)

    class Counting(Progress):
        def advance(self, stage, done, total):
            if stage == "Training" and done == 1:
                held.append(models() - before)

    before, held = models(), []
    options = {"method": method, "settings": {"epochs": 1}, "audit": False, "progress": Counting()}
    unlearner.forget(**record_files, model=taught_model, out=tmp_path / "out", **options)
    assert held == [1]


@settings(derandomize=True, deadline=None, max_examples=30)
@given(st.lists(st.lists(st.integers(1, 9), min_size=1, max_size=3), max_size=12))
def test_cached_tensors_come_back_whole_from_memory_and_from_disk(shapes):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(store, "_MOST_IN_MEMORY", 500)
        cache, tensors = store.Store(), [torch.randn(shape) for shape in shapes]
    stored = []
    for tensor in tensors:
        stored.append(cache.put(tensor))
        assert torch.equal(stored[0].load(), tensors[0])
    assert all(torch.equal(held.load(), t) for held, t in zip(stored, tensors, strict=True))
    assert cache.file._rolled == (sum(tensor.nbytes for tensor in tensors) > 500)


@pytest.mark.parametrize(
    "hardware", [Hardware(bfloat16=True), Hardware(four_bit=True, gradient_checkpointing=True)]
)
def test_lower_precision_still_forgets(taught_model, record_files, tmp_path, hardware):
    if hardware.four_bit:
        pytest.importorskip("bitsandbytes")
    lm = open_checkpoint(taught_model, hardware=hardware).load()
    matrix = blocks(lm.model)[0].mlp.up_proj
    seen = []
    matrix.register_forward_hook(lambda _, __, output: seen.append(output.dtype))
    lm.logits([lm.encode(EXAMPLES[0])])
    assert matrix.weight.dtype == (torch.uint8 if hardware.four_bit else torch.float32)
    assert seen == [torch.bfloat16 if hardware.bfloat16 else torch.float32]

    options = {"hardware": hardware, "adapter": True, "settings": {"lr": 5e-3}}
    result = unlearner.forget(**record_files, model=taught_model, out=tmp_path / "out", **options)
    checks = {check.name: check.answered for check in result.report.findings.checks}
    assert checks["verbatim"].count <= 1 < 5 < checks["verbatim"].total
    assert checks["records-kept"].count


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--four-bit"], "--adapter"),
        (["--four-bit", "--engine", "FSDP"], "cannot be divided"),
        (["--engine", "deepspeed"], "auto, ddp, fsdp"),
        (["--memory", "0"], "positive"),
        (["--memory", "0.0001"], "needs about"),
    ],
)
def test_impossible_options_are_refused(
    command, random_model, tmp_path, never_loads, options, cause
):
    status, _, errors = command(
        "forget", "X", "--model", random_model, "--out", tmp_path / "out", *options
    )
    assert status == 2
    assert cause in errors


@pytest.mark.parametrize(
    ("options", "extra"),
    [
        ({"method": "npo", "settings": {"epsilon": 4}}, "privacy"),
        ({"hardware": Hardware(four_bit=True), "adapter": True}, "four-bit"),
    ],
)
def test_a_missing_extra_is_named_before_the_model_loads(
    monkeypatch, random_model, record_files, tmp_path, never_loads, options, extra
):
    monkeypatch.setattr("unlearner.core.errors.find_spec", lambda module: None)
    with pytest.raises(unlearner.InputError, match=rf"\[{extra}\]"):
        unlearner.forget(model=random_model, out=tmp_path / "out", **record_files, **options)
