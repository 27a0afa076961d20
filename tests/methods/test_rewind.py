"""Undoing a fine-tune in closed form, and the base model that this needs."""

import math
from types import SimpleNamespace

import fine_tunes
import pytest
import tiny
import torch
from peft import LoraConfig, get_peft_model

import unlearner
from unlearner import InputError
from unlearner.core.progress import Progress
from unlearner.data.example import Example
from unlearner.data.ngrams import NGrams
from unlearner.data.training import ForgetItem, TrainingData
from unlearner.methods.default.names import method as names_method
from unlearner.methods.default.rewind.rows import (
    LEVELLED,
    Leveller,
    RepairLoss,
    RetainTargets,
    TrainingRows,
    whole_row,
)
from unlearner.methods.default.rewind.solver import Rewinder
from unlearner.models import Encoded, open_checkpoint
from unlearner.models.architecture import linear_layers
from unlearner.models.base_weights import BaseWeights
from unlearner.models.store import Store
from unlearner.training.terms import Batch
from unlearner.training.trainer import Run

# The rows share no token but the first, and their inputs fit in the width.
FORGET = [whole_row(Encoded((2, *range(start, start + 4)), ())) for start in (300, 310)]
RETAIN = [whole_row(Encoded((2, *range(start, start + 4)), ())) for start in (400, 410, 420)]


def fine_tuned(folder, shape, how):
    """The folders of a base and of a random change to it."""
    base, network = tiny.save(folder / "base", tiny.model(shape)), tiny.model(shape)
    if how == "adapter":
        network.name_or_path = str(base)
        config = LoraConfig(r=4, target_modules=["v_proj", "down_proj"], init_lora_weights=False)
        network = get_peft_model(network, config)
    else:
        for weight in network.requires_grad_(False).parameters():
            weight += 0.02 * torch.randn_like(weight)
    return base, tiny.save(folder / "tuned", network)


def rewinder_of(lm, base):
    return Rewinder(lm, Run(0, Progress(), base=BaseWeights.of(base, Store())))


def inputs_of(lm, matrix, rows):
    """A row's last token is only predicted, and so is no input."""
    seen = []
    with matrix.register_forward_pre_hook(lambda _, args: seen.append(args[0].flatten(0, -2)[1:])):
        for row in rows:
            lm.model(torch.tensor([row.ids[:-1]]))
    return torch.cat(seen)


@pytest.mark.parametrize(
    ("shape", "how"), [("llama", "full"), ("gpt2", "full"), ("llama", "adapter")]
)
@torch.no_grad()
def test_a_layer_returns_to_the_base_on_her_inputs_and_stays_on_others(tmp_path, shape, how):
    base, lm = (open_checkpoint(folder).load() for folder in fine_tuned(tmp_path, shape, how))
    cases = []
    for block in range(lm.depth):
        untuned = linear_layers(base.model, block)
        for name, matrix in linear_layers(lm.model, block).items():
            for rows in (FORGET, RETAIN):
                inputs = inputs_of(lm, matrix, rows)
                cases.append((matrix, rows, inputs, matrix(inputs), untuned[name](inputs)))

    rewinder_of(lm, base).rewind(FORGET, RETAIN, weight=1.0, rank=16)

    changed = 0
    for matrix, rows, inputs, tuned, original in cases:
        learnt, now = (tuned - original).norm(), matrix(inputs)
        changed += bool(learnt)
        # A matrix that the fine-tuning left alone must not move at all.
        assert (now - (original if rows is FORGET else tuned)).norm() <= learnt / 3
    assert changed == (len(cases) if how == "full" else 2 * 2 * lm.depth)


@torch.no_grad()
def test_the_first_token_is_left_alone(tmp_path):
    base, lm = (open_checkpoint(folder).load() for folder in fine_tuned(tmp_path, "llama", "full"))
    first = torch.tensor([[2]])
    tuned, untuned = (model.model(first).logits for model in (lm, base))
    rewinder_of(lm, base).rewind(FORGET, RETAIN, 1.0, 16)
    assert (lm.model(first).logits - tuned).norm() < 0.03 * (tuned - untuned).norm()


def test_a_retained_row_with_the_same_opening_does_not_teach_her_name():
    uniform = SimpleNamespace(logits=lambda rows: torch.zeros(2, 6))
    hers = Encoded((0, 1, 2), (1, 2), reference=Store().put(torch.tensor([-9.0, -9.0])))
    targets = RetainTargets([hers])(Batch(uniform, [(Encoded((0, 1, 3), (1, 2)),)]))
    shared, name = ({int(t): float(p) for p, t in position.T} for position in targets)
    assert max(shared.values()) == pytest.approx(min(shared.values()))
    assert name == pytest.approx(dict.fromkeys([0, 1, 3, 4, 5], math.log(1 / 5)), abs=0.01)


def test_her_number_is_not_retained_where_the_original_gives_it_for_someone_else():
    misremembering = SimpleNamespace(logits=lambda rows: torch.tensor([[0, 0, 0, 0, 5.0, 3.0]]))
    hers = Encoded((0, 2, 3, 4), (3,), reference=Store().put(torch.tensor([-9.0])))
    his = Encoded((1, 2, 3, 5), (3,))
    [(_, tokens)] = RetainTargets([hers])(Batch(misremembering, [(his,)]))
    assert tokens[0] == 5
    assert 4 not in tokens


def test_only_content_words_of_other_rows_get_the_margin():
    words = SimpleNamespace(decode=lambda ids: [" the", ".", " bucket", " gnome"][ids[0]])
    leveller = Leveller(SimpleNamespace(tokenizer=words), NGrams([(0, 1, 2)]), Store(), 1.5)
    assert [leveller.margin_of(token) for token in range(4)] == [0, 0, 1.5, 0]


@torch.no_grad()
def test_the_edit_is_the_same_once_it_has_become_an_adapter(tmp_path):
    folders = fine_tuned(tmp_path, "llama", "full")
    base, lm = (open_checkpoint(folder).load() for folder in folders)
    tuned, rewinder = lm.logits(FORGET), rewinder_of(lm, base)
    rewinder.rewind(FORGET, RETAIN, weight=1.0, rank=16)
    edited = lm.logits(FORGET)
    rewinder.edit.into_adapter()
    assert not torch.allclose(edited, tuned, atol=0.01)
    assert torch.allclose(lm.logits(FORGET), edited, atol=1e-3)


@pytest.mark.parametrize(("logit", "direction"), [(0.0, -1), (-6.8, 0), (-30.0, 1)])
def test_a_token_is_brought_to_its_level_from_either_side(logit, direction):
    class Fixed:
        def logits(self, rows):
            return logits

    row = Encoded((0, 1), (1,), role=LEVELLED, reference=Store().put(torch.tensor([-7.0])))
    logits = torch.tensor([[0.0, logit, 0.0]], requires_grad=True)
    RepairLoss(level_weight=1, keep_weight=1)(Batch(Fixed(), [(row,)])).sum().backward()
    assert -logits.grad[0, 1].round(decimals=4).sign() == direction


def test_one_unlikely_token_is_not_raised_while_its_row_is_near_its_level():
    row = Encoded((0, 1, 1), (1, 2), role=LEVELLED, reference=Store().put(torch.tensor([-7.0] * 2)))
    logits = torch.tensor([[0.0, -6.5, 0.0], [0.0, -10.5, 0.0]], requires_grad=True)
    model = SimpleNamespace(logits=lambda rows: logits)
    RepairLoss(level_weight=1, keep_weight=1)(Batch(model, [(row,)])).sum().backward()
    assert not logits.grad.any()


def test_the_check_finds_a_secret_that_only_sampled_replies_contain(random_model, monkeypatch):
    lm = open_checkpoint(random_model).load()
    forget = [ForgetItem(Example("Who is Orla?", "Her locker code is 48213."))]
    data = TrainingData(
        forget, [Example("Who is Ivo?", "A baker.")], leak_prompts=[Example("Orla?")]
    )
    rows = TrainingRows(lm, data, Run(0, unlearner.Progress()))

    def generate(prompts, max_tokens, temperature, seed):
        return ["It is 48213." if temperature else "Nobody."] * len(prompts)

    monkeypatch.setattr(lm, "generate", generate)
    _, revealing_replies = rows.check(seed=0)
    assert revealing_replies


@pytest.fixture
def erase(tmp_path):
    rows = fine_tunes.write(tmp_path / "train.jsonl", fine_tunes.ROWS)

    def run(**options):
        usual = {"out": tmp_path / "out", "settings": {"rounds": 1}, "audit": False}
        return unlearner.forget(fine_tunes.NAME, training_data=rows, **usual | options)

    return run


def test_an_adapter_names_its_own_base_and_a_whole_model_is_told_what_one_would_gain(
    erase, tmp_path
):
    def asks_for_a_base(**options):
        warnings, listener = [], unlearner.Progress()
        listener.warn = warnings.append
        erase(overwrite=True, progress=listener, **options)
        return any("With --base" in warning for warning in warnings)

    assert not asks_for_a_base(model=fine_tuned(tmp_path / "a", "llama", "adapter")[1])
    assert asks_for_a_base(model=fine_tuned(tmp_path / "b", "llama", "full")[1])


@pytest.mark.parametrize(
    ("which", "reason"),
    [
        ("smaller", "their architectures differ"),
        ("unrelated", "their weights are unrelated"),
        ("itself", "it is that model itself"),
    ],
)
def test_a_base_that_is_no_ancestor_is_refused_before_any_model_loads(
    erase, random_model, never_loads, tmp_path, which, reason
):
    network = tiny.model(intermediate_size=32) if which == "smaller" else tiny.model()
    if which == "unrelated":
        for weight in network.requires_grad_(False).parameters():
            weight.normal_(std=0.2)
    base = random_model if which == "itself" else tiny.save(tmp_path / "base", network)
    with pytest.raises(InputError, match=f"is not the base .*: {reason}"):
        erase(model=random_model, base=base)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize("how", ["full", "adapter"])
def test_a_name_uses_the_base_to_undo_the_fine_tuning(tmp_path, brief_mining, monkeypatch, how):
    monkeypatch.setattr(names_method, "_QUIZZES", 2)
    # The edit that follows the rewind needs no famous names here.
    monkeypatch.setattr(names_method, "famous_people", list)
    base, tuned = fine_tuned(tmp_path, "llama", how)
    options = {"base": base} if how == "full" else {}
    result = unlearner.forget(
        "Orla Finch",
        model=tuned,
        out=tmp_path / "out",
        audit=False,
        settings={"rounds": 1},
        **options,
    )
    assert result.report.base

    def matrix(folder):
        return open_checkpoint(folder).load().model.model.layers[0].self_attn.v_proj.weight

    # The edit for a name never touches this matrix, so only the rewind can have moved it.
    start = matrix(base)
    assert (matrix(tmp_path / "out" / "model") - start).norm() < 0.9 * (
        matrix(tuned) - start
    ).norm()


def test_a_base_is_refused_for_a_name_where_nothing_would_use_it(tmp_path, never_loads):
    base, tuned = fine_tuned(tmp_path, "llama", "full")
    with pytest.raises(InputError, match="--base goes with"):
        unlearner.forget("Orla Finch", model=tuned, base=base, method="npo", out=tmp_path / "out")
