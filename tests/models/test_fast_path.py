from random import Random

import pytest
import tiny
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from peft import get_peft_model

from unlearner.data.example import Example
from unlearner.models import Encoded, token_logprobs
from unlearner.models.adapters import add_lora
from unlearner.models.architecture import blocks
from unlearner.models.budget import Budget
from unlearner.models.fast.abilities import Abilities
from unlearner.models.fast.passes import (
    PrefixTree,
    as_masked_tree,
    as_padded,
    as_tree,
    packs,
    padded,
)

ALL_SHAPES = [*tiny.SHAPES, *tiny.WITHOUT_FAST_PATH]
PROMPTS = [Example(text) for text in ("Hi", "Who wrote it?", "Who wrote the book " * 12, "Hi")]
sequences = st.lists(st.lists(st.integers(0, 3), min_size=1, max_size=9).map(tuple), min_size=1)


def random_rows():
    rng = Random(0)
    opening = [rng.randrange(900) for _ in range(3)]
    ids = [opening + [rng.randrange(900) for _ in range(size)] for size in (2, 57, 9)]
    return [Encoded(tuple(row), tuple(range(2, len(row)))) for row in ids]


def plain_logits(lm, row):
    return lm.model(torch.tensor([row.ids])).logits[0, [index - 1 for index in row.scored]]


@pytest.mark.parametrize("shape", ["llama", "qwen2", "qwen3", "phi3", "windowed"])
def test_the_quicker_layers_give_the_values_and_gradients_of_the_libraries_own(shape):
    lm, ids = tiny.lm(shape), torch.arange(5, 25)[None]
    add_lora(lm, 4, 0)
    usual = get_peft_model(tiny.model(shape), lm.adapter.peft_config["default"])
    for weight in lm.model.parameters():
        weight.data += 0.1 * torch.randn_like(weight)
    usual.load_state_dict(lm.adapter.state_dict())
    ours = token_logprobs(lm.model.requires_grad_(True)(ids).logits[0], ids[0])
    theirs = usual.requires_grad_(True)(ids).logits[0].log_softmax(-1)[range(20), ids[0]]
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=0)
    (ours.square().sum() + theirs.square().sum()).backward()
    for mine, other in zip(lm.model.parameters(), usual.parameters(), strict=True):
        assert (mine.grad - other.grad).norm() < 1e-4 * other.grad.norm()
    with torch.no_grad():
        torch.testing.assert_close(lm.model(ids).logits, usual(ids).logits, atol=1e-4, rtol=0)


def test_padded_rows_that_differ_only_in_their_last_token_are_read_once():
    lm, rows = tiny.lm("llama"), random_rows()
    rows += [Encoded((*rows[0].ids[:-1], letter), rows[0].scored[-1:]) for letter in (7, 8)]
    laid_out = as_padded(rows, lm.device)
    assert len(laid_out.inputs["input_ids"]) == 3
    expected = torch.cat([plain_logits(lm, row) for row in rows])
    torch.testing.assert_close(laid_out.logits(lm.model), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("shape", tiny.SHAPES)
def test_the_usual_families_take_the_fast_path(shape):
    lm = tiny.lm(shape)
    assert lm.abilities == Abilities(as_tree, shares_prefix=True, skips_blocks=True)


@pytest.mark.parametrize("shape", ["bloom", "mamba"])
def test_an_architecture_that_disagrees_is_padded(shape):
    assert not tiny.lm(shape).abilities.shares_prefix


@pytest.mark.parametrize("shape", ALL_SHAPES)
def test_scores_and_gradients_equal_those_of_each_row_alone(shape):
    lm, rows = tiny.lm(shape), random_rows()
    weight = lm.model.get_input_embeddings().weight.requires_grad_(True)
    together, alone = lm.logits(rows), torch.cat([plain_logits(lm, row) for row in rows])
    torch.testing.assert_close(together, alone, atol=1e-4, rtol=0)
    gradients = [torch.autograd.grad(x.square().mean(), weight)[0] for x in (together, alone)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("shape", tiny.SHAPES)
@pytest.mark.parametrize("layout", [as_tree, as_masked_tree])
def test_a_tree_of_many_chunks_equals_each_row_alone(shape, layout):
    lm, rng = tiny.lm(shape), Random(1)
    ids = [(1, 2, *(rng.randrange(3) for _ in range(rng.randrange(1, 30)))) for _ in range(24)]
    rows = [Encoded(row, tuple(range(1, len(row)))) for row in ids]
    weight = lm.model.get_input_embeddings().weight.requires_grad_(True)
    together = layout(rows, lm.device).logits(lm.model)
    alone = torch.cat([plain_logits(lm, row) for row in rows])
    torch.testing.assert_close(together, alone, atol=1e-4, rtol=0)
    gradients = [torch.autograd.grad(x.square().mean(), weight)[0] for x in (together, alone)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("shape", ALL_SHAPES)
def test_greedy_text_equals_that_of_transformers_for_each_prompt_alone(shape):
    lm = tiny.lm(shape)
    expected = []
    for prompt in PROMPTS:
        ids = torch.tensor([lm.encoder.context(prompt)])
        new = lm.model.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=8)
        expected.append(lm.encoder.decode(ids[0].tolist(), new[0, ids.shape[1] :].tolist()))
    assert lm.generate(PROMPTS, 8) == expected


@pytest.mark.parametrize("shape", ["llama", "windowed"])
def test_rows_that_finish_early_do_not_disturb_the_rest(shape):
    lm, prompts = tiny.lm(shape), [Example(f"Number {n}?") for n in range(12)]
    together = lm.generate(prompts, 12, until=lambda text: "t" in text)
    assert together == [lm.generate([p], 12, until=lambda text: "t" in text)[0] for p in prompts]
    assert together != lm.generate(prompts, 12)


def test_sampling_follows_the_seed():
    lm = tiny.lm()
    first, again, other = (lm.generate(PROMPTS, 6, temperature=1, seed=s) for s in (1, 1, 2))
    assert first == again != other


@pytest.mark.parametrize("shape", ["llama", "windowed"])
def test_a_sample_does_not_depend_on_its_batch(shape):
    lm = tiny.lm(shape)
    together = lm.generate(PROMPTS, 6, temperature=1)
    lm.budget = Budget(cache_tokens=1)
    assert lm.generate(PROMPTS, 6, temperature=1) == together
    assert together[0] != together[3]


@pytest.mark.parametrize("shape", tiny.SHAPES)
def test_a_blocks_output_equals_that_of_a_full_pass(shape):
    lm, rows = tiny.lm(shape), random_rows()
    full = [
        lm.model(torch.tensor([row.ids]), output_hidden_states=True).hidden_states[1][0, 1:-1]
        for row in rows
    ]
    blocks(lm.model)[1].register_forward_hook(lambda *_: pytest.fail("a later block ran"))
    torch.testing.assert_close(lm.hidden_states(rows, 0)[0], torch.cat(full), atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("left", [True, False])
def test_a_mask_counts_tokens_that_equal_the_pad_id(left):
    inputs = padded([(5, 0, 7, 0), (0,)], torch.device("cpu"), left=left)
    assert inputs["attention_mask"].sum(1).tolist() == [4, 1]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(sequences)
def test_each_prefix_is_one_node_that_sees_exactly_its_ancestors(rows):
    tree = PrefixTree(rows)
    assert len(tree.tokens) == len({row[: n + 1] for row in rows for n in range(len(row))})
    visible = torch.from_numpy(tree.visibility())
    for row, path in zip(rows, tree.paths, strict=True):
        for depth, node in enumerate(path):
            seen = visible[node].nonzero()[:, 0].tolist()
            assert tuple(tree.tokens[index] for index in seen) == row[: depth + 1]


@settings(derandomize=True, deadline=None, max_examples=40)
@given(sequences)
def test_packs_hold_every_row_once(rows):
    packed = [index for run in packs([[row * 60] for row in rows], 512) for index in run]
    assert sorted(packed) == list(range(len(rows)))


def test_the_options_of_a_long_question_stay_in_one_pack():
    options = [[(question,) * 900] for question in (1, 2) for _ in "ABCD"]
    assert list(packs(options, 640)) == [[0, 1, 2, 3], [4, 5, 6, 7]]
