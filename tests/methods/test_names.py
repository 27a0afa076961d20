"""`default` on a name: a closed-form edit of the model's own matrices."""

from dataclasses import replace
from random import Random
from types import SimpleNamespace

import architectures
import pytest
import tiny
import torch

from unlearner.core.progress import Progress
from unlearner.data.example import Example
from unlearner.data.knowledge import FactKind, SubjectKnowledge
from unlearner.data.subject import Subject, SubjectKind
from unlearner.data.training import TrainingData
from unlearner.methods.catalogue import configure
from unlearner.methods.default.names import editor, leaks, method
from unlearner.methods.default.names.solver import BlockSolver, low_rank, mention_blocks
from unlearner.mining import contrast
from unlearner.mining.prompts import prompts_for
from unlearner.models import LM, open_checkpoint
from unlearner.models.adapters import LowRankEdit
from unlearner.models.checkpoints.saving import save
from unlearner.training.least_squares import fit_reader, second_moment
from unlearner.training.trainer import Run

ORLA = Subject("Orla Finch", kind=SubjectKind.PERSON)
HERS, OTHERS = ([Example(*row) for row in rows] for rows in (tiny.RECORDS[:4], tiny.RECORDS[4:]))
FAMILIES = {
    "llama": tiny.model,
    "gpt2": lambda: tiny.model("gpt2"),
    "gemma2": lambda: tiny.model("gemma2"),
    "bloom": lambda: tiny.model("bloom"),
    "experts": architectures.experts,
}


@pytest.fixture(autouse=True)
def little_general_text(monkeypatch):
    texts = method.general_text()[:6]
    monkeypatch.setattr(method, "general_text", lambda: texts)
    monkeypatch.setattr(method, "famous_people", lambda: ["Ada Byron"])


def knowledge(lm):
    statements = [contrast.Statement(e, ORLA.name, (ORLA.name,), FactKind.NAMED) for e in HERS]
    facts = contrast.facts_in(lm, statements, ["Ivo Marsh"])
    cue = Example("Who wrote Mirelight?", ORLA.name)
    return SubjectKnowledge(
        ORLA, facts, HERS, [cue], neighbours=list(tiny._PEOPLE[1:]), neighbour_statements=OTHERS
    )


def forget(lm, **settings):
    data = TrainingData([], [], knowledge=[knowledge(lm)])
    return configure("default", settings, "names").apply(lm, data, Run(0, Progress()))


def likely(lm, examples):
    return sum(p > 0.3 for p in contrast.probabilities(lm, examples))


def solver_for(lm):
    return BlockSolver(lm, LowRankEdit(lm), editor.whole_texts(lm, OTHERS[:4]), Run(0, Progress()))


@pytest.mark.parametrize("settings", [{}, {"tune": "full", "lr": 3e-4}])
def test_her_facts_go_and_other_peoples_stay(taught_model, settings, monkeypatch):
    # A model of 192 neurons cannot tell a name from thousands of general tokens.
    monkeypatch.setattr(editor, "_GENERAL_TOKENS_FOR_RECALL", 1)
    monkeypatch.setattr(editor, "_GENERAL_TOKENS_FOR_FACTS", 1)
    lm = open_checkpoint(taught_model).load()
    facts = [fact.example for fact in knowledge(lm).facts if not fact.has_unseen_key]
    assert likely(lm, facts) == len(facts) > 0
    forget(lm, **settings)
    assert likely(lm, facts) == 0
    assert likely(lm, OTHERS) >= 0.9 * len(OTHERS)


@pytest.mark.parametrize("family", FAMILIES)
def test_the_closed_form_moves_a_name_and_spares_another_in_every_family(family, monkeypatch):
    monkeypatch.setattr(editor, "_GENERAL_TOKENS_FOR_MENTIONS", 0.1)
    lm = LM(FAMILIES[family]().requires_grad_(False), tiny.tokenizer())
    context, solver = prompts_for("training").contexts[0], solver_for(lm)
    rows = [editor.mention_row(lm, context, name) for name in (ORLA.name, "Bram Tully")]
    [before] = lm.hidden_states(rows, mention_blocks(lm)[-1])
    hers = editor.SubjectEditor(solver, SubjectKnowledge(ORLA), 4, Random(0))
    hers.neighbours = [(context, "Bram Tully")]
    hers.make_unfamiliar([(context, ORLA.name)], [])
    moved = (lm.hidden_states(rows, mention_blocks(lm)[-1])[0] - before).norm(dim=1)
    assert moved[0] > 4 * moved[1]
    with solver.edit.suspended():
        torch.testing.assert_close(lm.hidden_states(rows, mention_blocks(lm)[-1])[0], before)


def test_a_cue_no_longer_recalls_its_answer(taught_model, monkeypatch):
    monkeypatch.setattr(editor, "_GENERAL_TOKENS_FOR_RECALL", 0.1)
    lm, cue = open_checkpoint(taught_model).load(), Example(HERS[0].prompt, " Ambry", "Born in")
    assert likely(lm, [cue])
    # This edit preserves every second sentence.
    known = SubjectKnowledge(ORLA, neighbour_statements=[e for e in OTHERS for _ in range(2)])
    editor.SubjectEditor(solver_for(lm), known, 4, Random(0)).suppress_recall([cue])
    assert not likely(lm, [cue])
    assert likely(lm, OTHERS) == len(OTHERS)


def test_a_position_that_is_preserved_many_times_moves_less(taught_model):
    def movement(times):
        lm = open_checkpoint(taught_model).load()
        [row] = editor.whole_texts(lm, HERS[:1])
        laid_out, block = lm.arrange([row]), mention_blocks(lm)[0]
        *_, kept, key = laid_out.paths[0]
        solver = solver_for(lm)
        before = solver.original_states(laid_out, [block])[1][block]
        change = low_rank([key], torch.ones_like(before[:1]), 1)
        solver.solve(laid_out, [block], lambda *_: change, [kept] * times, 10, is_trained=False)
        [after] = solver.lm.run_blocks(laid_out, [block])
        return (after.flatten(0, -2) - before)[kept].norm()

    assert movement(32) < movement(1) / 2


def test_a_mention_ends_at_the_names_last_token():
    lm = tiny.lm()
    for context in prompts_for("training").contexts:
        for name in ("Orla Finch", "Max", "孔子"):
            assert lm.tokenizer.decode(editor.mention_row(lm, context, name).inputs).endswith(name)


def test_a_model_without_such_matrices_is_trained_instead():
    lm = tiny.lm("mamba")
    cues = knowledge(lm).cues
    before = lm.score(cues)[0][0]
    assert forget(lm, suppress_weight=100).steps
    assert lm.score(cues)[0][0] < before


def test_the_adapter_and_the_merged_model_agree_and_half_strength_is_half(taught_model, tmp_path):
    original = open_checkpoint(taught_model)
    for name, strength in (("adapter", 1), ("merged", 1), ("half", 0.5)):
        forget(lm := original.load(), rounds=1, strength=strength)
        save(lm, original, tmp_path / name, as_adapter=name == "adapter")
    before = original.load().model.state_dict()
    adapted, merged, half = (
        open_checkpoint(tmp_path / name).load().model.state_dict()
        for name in ("adapter", "merged", "half")
    )
    torch.testing.assert_close(adapted, merged)
    torch.testing.assert_close(half, {name: (w + merged[name]) / 2 for name, w in before.items()})
    changed = {name.split(".")[-2] for name, w in before.items() if not w.equal(merged[name])}
    assert changed == {"down_proj"}


def test_it_goes_again_while_fresh_facts_leak(taught_model, monkeypatch):
    search = leaks.search
    monkeypatch.setattr(leaks, "search", lambda *given: replace(search(*given), share_left=0.5))
    assert "After round 2" in forget(open_checkpoint(taught_model).load(), rounds=2).reason


@pytest.mark.parametrize(
    ("left", "lost", "share"),
    [((0.3, 0.1), (0, 0.05), 1), ((0.1, 0), (0, 0.1), 0.5), ((0.02, 0), (0.05, 0.2), 0)],
)
def test_a_round_is_kept_only_as_far_as_it_helps(taught_model, monkeypatch, left, lost, share):
    lm = open_checkpoint(taught_model).load()
    matrix = lm.model.model.layers[0].mlp.down_proj
    edit = LowRankEdit(lm)
    reader, writer = torch.ones(matrix.in_features, 1), torch.ones(1, matrix.out_features)
    edit.extend(matrix, reader, writer, is_trained=True)
    before = edit.snapshot()
    edit.extend(matrix, reader, writer, is_trained=True)

    def mean_share(lm, facts):
        has_round = int(matrix.edit_writer[1].any())
        return left[has_round] if facts == ["own"] else 1 - lost[has_round]

    monkeypatch.setattr(leaks, "mean_share", mean_share)
    monkeypatch.setattr(leaks, "_new_neighbour_facts", lambda *_: ["nearby"] * 6)
    _, is_cut = leaks.balance(lm, edit, before, [SimpleNamespace(facts=["own"])], [], "0")
    assert is_cut == (share < 1)
    assert matrix.edit_writer[:, 0].tolist() == pytest.approx([1, share])


@pytest.mark.parametrize("seed", range(3))
def test_both_forms_of_the_solver_give_the_least_squares_solution(seed):
    generator = torch.Generator().manual_seed(seed)
    keys, wanted, kept = (torch.randn(*s, generator=generator) for s in ((5, 30), (5, 2), (9, 30)))
    system = keys.T @ keys + kept.T @ kept + 0.5 * torch.eye(30)
    expected = torch.linalg.solve(system, keys.T @ wanted)
    for preserved, moment in (([kept], None), ([], second_moment(kept))):
        found = fit_reader(keys, wanted, preserved, 0.5, moment)
        torch.testing.assert_close(found, expected, atol=1e-4, rtol=1e-3)
