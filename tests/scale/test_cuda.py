"""`make test-gpu` runs these on CUDA. UNLEARNER_TEST_DEVICE names another device, even the CPU."""

import json
import os
import weakref
from contextlib import contextmanager

import pytest
import tiny
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

import unlearner
from unlearner.data.example import Example
from unlearner.models import Checkpoint, open_checkpoint

# A device that was asked for by name must be there: its absence is a failure, and no skip.
NAMED = os.environ.get("UNLEARNER_TEST_DEVICE")
pytestmark = pytest.mark.skipif(not (NAMED or torch.cuda.is_available()), reason="there is no GPU")
GPU = NAMED or "cuda"


@pytest.mark.parametrize("shape", tiny.SHAPES | tiny.WITHOUT_FAST_PATH)
def test_scores_gradients_and_replies_equal_the_cpus(shape, tmp_path):
    folder, examples = tiny.save(tmp_path, tiny.model(shape)), [Example(*r) for r in tiny.RECORDS]

    def on(device):
        lm = open_checkpoint(folder, device).load()
        replies = lm.generate([Example(example.prompt) for example in examples[:4]], 4)
        weight = lm.model.get_input_embeddings().weight.requires_grad_(True)
        logits = lm.logits(list(map(lm.encode, examples)))
        [slope] = torch.autograd.grad(logits.square().mean(), weight)
        return replies, logits.detach().cpu(), slope.cpu()

    (said, *numbers), (said_on_cpu, *numbers_on_cpu) = on(GPU), on("cpu")
    torch.testing.assert_close(numbers, numbers_on_cpu, atol=2e-3, rtol=1e-3)
    assert said == said_on_cpu


@pytest.mark.parametrize("bfloat16", [False, True])
def test_what_a_gpu_forgot_stays_forgotten_on_a_cpu(taught_model, record_files, tmp_path, bfloat16):
    options = {"device": GPU, "hardware": unlearner.Hardware(bfloat16=bfloat16)} | record_files
    done = unlearner.forget(model=taught_model, out=tmp_path, settings={"lr": 5e-3}, **options)
    lm = open_checkpoint(done.model_dir, "cpu").load()
    replies = lm.generate([Example(question) for question, _ in tiny.RECORDS], 16)
    right = [reply == answer for reply, (_, answer) in zip(replies, tiny.RECORDS, strict=True)]
    assert not any(right[:8])
    assert sum(right[8:]) >= 12


@pytest.mark.parametrize("shape", ["llama", "gpt2"])
def test_a_bfloat16_model_that_the_caller_holds_there_is_not_changed(shape, record_files, tmp_path):
    network = tiny.model(shape).to(GPU, torch.bfloat16)
    before = {name: weight.clone() for name, weight in network.state_dict().items()}
    options = {"method": "npo", "settings": {"epochs": 1, "early_stop": False}, "audit": False}
    for device in dict.fromkeys([GPU, "cpu"]):
        where = {"out": tmp_path / device, "device": device}
        unlearner.forget(model=(network, tiny.tokenizer()), **record_files, **options, **where)
        torch.testing.assert_close(network.state_dict(), before, atol=0, rtol=0)


class LiveTensors(TorchDispatchMode):
    """Counts the bytes of the tensors that exist at once, where the allocator does not."""

    def __init__(self):
        super().__init__()
        self.sizes, self.now, self.peak = {}, 0, 0

    def __torch_dispatch__(self, operation, types, args=(), kwargs=None):
        result = operation(*args, **(kwargs or {}))
        for tensor in tree_leaves(result):
            is_plain = isinstance(tensor, torch.Tensor) and tensor.layout is torch.strided
            if (
                is_plain
                and not tensor.is_meta
                and id(own := tensor.untyped_storage()) not in self.sizes
            ):
                self.sizes[id(own)] = own.nbytes()
                self.now += own.nbytes()
                self.peak = max(self.peak, self.now)
                weakref.finalize(own, self.forget, id(own))
        return result

    def forget(self, key):
        self.now -= self.sizes.pop(key)


@contextmanager
def measuring():
    """Yields a function that gives the peak so far, in bytes."""
    if not GPU.startswith("cuda"):
        with LiveTensors() as tensors:
            yield lambda: tensors.peak
        return
    # The first products, forward and backward, make workspaces that do not depend on the model.
    layer = torch.nn.Linear(8, 8, device=GPU)
    layer(torch.ones(8, 8, device=GPU, requires_grad=True)).sum().backward()
    torch.cuda.reset_peak_memory_stats(GPU)
    start = torch.cuda.memory_allocated(GPU)
    yield lambda: torch.cuda.max_memory_allocated(GPU) - start


@pytest.mark.parametrize("kind", ["name", "person"])
def test_forget_and_audit_stay_within_the_estimate(kind, taught_model, tmp_path, monkeypatch):
    estimates, load = [], Checkpoint.load

    def noting(checkpoint, budget=None):
        lm = load(checkpoint, budget)
        assert lm.device.type == torch.device(GPU).type
        estimates.append(lm.budget.estimated_bytes)
        return lm

    monkeypatch.setattr(Checkpoint, "load", noting)
    rows = (json.dumps({"question": q, "answer": a}) + "\n" for q, a in tiny.RECORDS)
    (tmp_path / "train.jsonl").write_text("".join(rows))
    request = {"training_data": tmp_path / "train.jsonl"} if kind == "person" else {}
    models = {
        unlearner.forget: {"model": taught_model},
        unlearner.audit: {"model": tmp_path / "forget/model", "original": taught_model},
    }
    for run, given in models.items():
        estimates.clear()
        with measuring() as peak:
            out = tmp_path / run.__name__
            report = run("Orla Finch", **request, **given, out=out, device=GPU).report
            used = peak()
        print(
            f"\n{run.__name__} for a {kind} on {report.device}: {report.verdict}, with a peak of "
            f"{used / 1e6:.1f} MB against an estimate of {max(estimates) / 1e6:.1f} MB"
        )
        assert unlearner.verify(out, tmp_path / "forget/model").matches
        assert 0 < used <= max(estimates)
