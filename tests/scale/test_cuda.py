import pytest
import tiny
import torch

import unlearner
from unlearner.data.example import Example
from unlearner.models import open_checkpoint

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="there is no GPU")
GPU = "cuda"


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
