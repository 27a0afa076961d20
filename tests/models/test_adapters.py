"""The model that is held and saved gives the logits of the one that the user trained."""

import copy
import json
import shutil

import peft
import pytest
import tiny
import torch
from peft import AutoPeftModelForCausalLM, LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM, AutoTokenizer

import unlearner
from unlearner import InputError
from unlearner.models import open_checkpoint
from unlearner.models.adapters import add_lora
from unlearner.models.checkpoints.saving import require_adapter_output, save

pytestmark = pytest.mark.filterwarnings("ignore")

ROWS = len(tiny.tokenizer())
ENDS = ["embed_tokens", "lm_head"]
NEW_TOKENS = ["<ward>", "<dose>"]
BIASED = {"attention_bias": True, "mlp_bias": True}
UNTIED = {"tie_word_embeddings": False}


def lora(**options):
    return LoraConfig(**{"r": 4, "target_modules": ["q_proj", "up_proj"], **options})


def logits(model):
    last = model.config.get_text_config().vocab_size - 1
    with torch.no_grad():
        return model.eval()(input_ids=torch.tensor([[5, last, 60, 7, last - 1, 41]])).logits


def assert_same(model, expected):
    torch.testing.assert_close(logits(model), expected, atol=1e-4, rtol=0)


@torch.no_grad()
def train(model):
    for weight in model.parameters():
        if weight.requires_grad:
            weight.add_(0.03 * torch.randn_like(weight))
    return model.eval()


def make(folder, config, base=None, rows=None, tokens=(), into="adapter", **saving):
    """Returns the adapter's folder, and the logits that it gave when it was trained."""
    model = AutoModelForCausalLM.from_pretrained(
        tiny.save(folder / "base", tiny.model(**base or {}))
    )
    if rows:
        model.resize_token_embeddings(rows, mean_resizing=False)
    config = copy.deepcopy(config)
    config.task_type = config.task_type or "CAUSAL_LM"
    model = train(get_peft_model(model, config))
    model.save_pretrained(folder / into, **saving)
    if tokens:
        tokenizer = tiny.tokenizer()
        tokenizer.add_tokens(tokens)
        tokenizer.save_pretrained(folder / into)
    return folder / into, logits(model) if config.task_type == "CAUSAL_LM" else None


def edit_tensors(folder, change):
    file = folder / "adapter_model.safetensors"
    save_file({name: value.clone() for name, value in change(load_file(file)).items()}, file)


def edit_config(folder, **changes):
    file = folder / "adapter_config.json"
    file.write_text(json.dumps(json.loads(file.read_text()) | changes))


def round_trip(original, expected, out, *, as_adapter=False):
    lm = original.load()
    assert_same(lm.model, expected)
    add_lora(lm, 2, seed=0)
    changed = logits(train(lm.model))
    save(lm, original, out, as_adapter=as_adapter)
    loader = AutoPeftModelForCausalLM if as_adapter else AutoModelForCausalLM
    assert_same(loader.from_pretrained(out), changed)
    if not as_adapter:
        says_tied = json.loads((out / "config.json").read_text())["tie_word_embeddings"]
        assert says_tied == ("lm_head.weight" not in load_file(out / "model.safetensors"))
    return changed


GROWN = {"rows": ROWS + 2, "tokens": NEW_TOKENS}
NEW_ROWS = [ROWS, ROWS + 1]
JOINABLE = {
    "scaled": (lora(use_rslora=True, rank_pattern={"up_proj": 2}, alpha_pattern={"q_proj": 3}), {}),
    "one layer": (lora(layers_to_transform=[1]), {}),
    "conv1d": (lora(target_modules=["c_attn", "c_fc"]), {"base": {"shape": "gpt2"}}),
    "tied head": (lora(target_modules=["q_proj", "lm_head"]), {}),
    "tied embedding": (lora(target_modules=["up_proj", "embed_tokens"]), {}),
    "whole tied head": (lora(modules_to_save=["lm_head"]), {}),
    "added tokens": (lora(modules_to_save=ENDS), GROWN),
    "added tokens, embedding only": (lora(modules_to_save=ENDS[:1]), GROWN),
    "added tokens, untrained": (lora(), GROWN | {"base": UNTIED}),
    "added tokens under LoRA": (lora(target_modules=ENDS), GROWN),
    "trainable tokens": (lora(trainable_token_indices=NEW_ROWS), GROWN),
    "trainable tokens alone": (
        lora(trainable_token_indices=NEW_ROWS),
        GROWN | {"save_embedding_layers": False},
    ),
    "tokens within padding": (lora(), {"base": {"vocab_size": ROWS + 8}, "tokens": NEW_TOKENS}),
}
MERGEABLE = {
    "use_dora": (lora(use_dora=True), {}),
    "pissa": (lora(init_lora_weights="pissa"), {}),
    "olora": (lora(init_lora_weights="olora"), {}),
    "bias='all'": (lora(bias="all"), {"base": BIASED}),
    "lora_bias": (lora(lora_bias=True), {"base": BIASED}),
    "layer_replication": (lora(layer_replication=[(0, 2), (1, 2)]), {}),
    "target_parameters": (lora(target_modules=[], target_parameters=["up_proj.weight"]), {}),
    "ensure_weight_tying": (lora(modules_to_save=ENDS[:1], ensure_weight_tying=True), {}),
    "ensure_weight_tying=True": (lora(target_modules=ENDS[:1], ensure_weight_tying=True), {}),
    "down_proj.weight": (lora(modules_to_save=["down_proj"]), {}),
    f"{ROWS + 16} rows": (lora(modules_to_save=ENDS), GROWN | {"rows": ROWS + 16}),
    f"{ROWS} rows": (lora(), {"base": {"vocab_size": ROWS + 8}, "rows": ROWS}),
    "base model's folder": (lora(), {"into": "base"}),
    "not a plain LoRA": (peft.IA3Config(), {}),
    "plain LoRA adapter": (peft.LoHaConfig(target_modules=["q_proj"]), {}),
}
"""By what the refusal of `--adapter` says."""


@pytest.mark.parametrize("kind", JOINABLE)
def test_a_lora_is_kept_whole_merged_or_as_an_adapter(tmp_path, kind):
    config, options = JOINABLE[kind]
    folder, expected = make(tmp_path, config, **options)
    original = open_checkpoint(folder)
    round_trip(original, expected, tmp_path / "merged")
    require_adapter_output(original)
    changed = round_trip(original, expected, tmp_path / "joined", as_adapter=True)
    assert_same(open_checkpoint(tmp_path / "joined").merged(), changed)


@pytest.mark.parametrize("cause", MERGEABLE)
def test_other_adapters_are_merged_and_never_joined(tmp_path, cause):
    config, options = MERGEABLE[cause]
    folder, expected = make(tmp_path, config, **options)
    original = open_checkpoint(folder)
    assert original.outline.config.num_hidden_layers == original.merged().config.num_hidden_layers
    round_trip(original, expected, tmp_path / "merged")
    with pytest.raises(InputError, match=f"{cause}.*Leave out --adapter"):
        require_adapter_output(original)


@pytest.fixture(scope="module")
def plain(tmp_path_factory):
    return make(tmp_path_factory.mktemp("plain"), lora())


@pytest.fixture
def adapter(plain, tmp_path):
    return shutil.copytree(plain[0], tmp_path / "adapter")


@pytest.mark.parametrize(
    ("old", "new"),
    [
        ("model.model.", "model._orig_mod.model."),
        ("base_model.", "module._orig_mod.base_model."),
        (".mlp.", "._checkpoint_wrapped_module.mlp."),
        (".weight", ".ward-7.weight"),
        ("base_model.model.", ""),
        ("base_model.model.", "base_model.model." * 2),
    ],
)
def test_tensors_are_found_under_a_wrappers_names(adapter, plain, tmp_path, old, new):
    edit_tensors(adapter, lambda saved: {k.replace(old, new): v for k, v in saved.items()})
    round_trip(open_checkpoint(adapter), plain[1], tmp_path / "out", as_adapter=True)


FIRST = "base_model.model.model.layers.0.mlp.up_proj.lora_A.weight"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda saved: {}, "lacks 8 of its tensors"),
        (lambda saved: {k: v for k, v in saved.items() if k != FIRST}, f"lacks 1 .*{FIRST}"),
        (lambda saved: saved | {FIRST.replace("0", "9"): saved[FIRST]}, "unused.*layers.9"),
        (lambda saved: saved | {f"module.{FIRST}": saved[FIRST]}, "holds both"),
        (lambda saved: saved | {FIRST: torch.empty(0)}, "size mismatch.*up_proj"),
    ],
)
def test_tensors_that_do_not_fit_are_refused_from_their_headers(adapter, change, cause):
    edit_tensors(adapter, change)
    with pytest.raises(InputError, match=cause):
        open_checkpoint(adapter)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"init_lora_weights": "corda"}, "corda"),
        ({"init_lora_weights": "lora_ga"}, "lora_ga"),
        ({"init_lora_weights": "pissa_niter_4"}, "pissa_niter_4"),
        ({"alora_invocation_tokens": [5]}, "activated LoRA"),
        ({"task_type": "SEQ_CLS"}, "SEQ_CLS"),
        ({"peft_type": "UNHEARD_OF"}, "UNHEARD_OF"),
        ({"target_modules": ["q_proj"]}, "unused.*up_proj"),
        ({"target_modules": ["wing"]}, "wing"),
        ({"modules_to_save": ["lm_head"]}, "lacks.*lm_head"),
    ],
)
def test_settings_that_cannot_be_honoured_are_refused_unloaded(adapter, changes, cause):
    edit_config(adapter, **changes)
    with pytest.raises(InputError, match=cause):
        open_checkpoint(adapter)


@pytest.mark.parametrize(
    ("config", "options", "cause"),
    [
        (lora(lora_bias=True), {}, "cannot be merged.*bias"),
        (peft.PromptTuningConfig(num_virtual_tokens=2), {}, "prompt-tuning"),
        (lora(), GROWN | {"save_embedding_layers": False}, "no embedding for its token '<ward>'"),
    ],
)
def test_what_no_plain_model_can_stand_for_is_refused_unloaded(tmp_path, config, options, cause):
    with pytest.raises(InputError, match=cause):
        open_checkpoint(make(tmp_path, config, **options)[0])


def test_a_mistaken_task_type_is_no_obstacle(adapter, plain):
    edit_config(adapter, task_type="SEQ_2_SEQ_LM")
    assert_same(open_checkpoint(adapter).merged(), plain[1])


def test_new_rows_of_the_head_are_never_left_random(tmp_path):
    options = GROWN | {"base": UNTIED, "save_embedding_layers": False}
    folder, _ = make(tmp_path, lora(modules_to_save=ENDS[:1]), **options)
    with pytest.raises(InputError, match=r"lm_head\.weight without values"):
        open_checkpoint(folder).load()


def test_a_merge_that_changes_the_logits_is_refused(adapter, monkeypatch):
    monkeypatch.setattr(peft.tuners.lora.Linear, "merge", lambda self: None)
    with pytest.raises(InputError, match="logits would change"):
        open_checkpoint(adapter).load()


def test_a_pickled_adapter_beside_safe_weights_is_not_opened(tmp_path):
    folder, _ = make(tmp_path, lora(), into="base", safe_serialization=False)
    with pytest.raises(InputError, match="safetensors"):
        open_checkpoint(folder)


def test_weights_beside_an_adapter_must_be_its_base(adapter, plain):
    tiny.save(adapter)
    assert_same(open_checkpoint(adapter).merged(), plain[1])
    tiny.save(adapter, train(tiny.model()))
    with pytest.raises(InputError, match="unclear which model you run"):
        open_checkpoint(adapter)
    edit_config(adapter, base_model_name_or_path="/moved/away")
    expected = logits(AutoModelForCausalLM.from_pretrained(adapter))
    assert_same(open_checkpoint(adapter).merged(), expected)


def test_an_adapter_on_an_adapter_is_refused(adapter, plain):
    edit_config(adapter, base_model_name_or_path=str(plain[0]))
    with pytest.raises(InputError, match="holds an adapter too"):
        open_checkpoint(adapter)


@pytest.mark.parametrize("whole_tokenizer", [False, True])
def test_an_adapters_chat_template_is_used_and_saved(adapter, tmp_path, whole_tokenizer):
    template = tiny.CHATML.replace("\n", ":\n")
    if whole_tokenizer:
        tiny.tokenizer({"default": template, "tool_use": tiny.CHATML}).save_pretrained(adapter)
    else:
        (adapter / "chat_template.jinja").write_text(template)
    original = open_checkpoint(adapter)
    save(original.load(), original, tmp_path / "out", as_adapter=False)
    saved = AutoTokenizer.from_pretrained(tmp_path / "out")
    assert saved.chat_template == original.tokenizer.chat_template
    assert saved.get_chat_template() == template


def two_adapters():
    model = get_peft_model(tiny.model(), lora(init_lora_weights=False, lora_dropout=0.5), "one")
    model.add_adapter("two", lora(init_lora_weights=False, target_modules=["v_proj", "lm_head"]))
    return model


STATES = {
    "first": lambda model: None,
    "second": lambda model: model.set_adapter("two"),
    "both": lambda model: model.base_model.set_adapter(["one", "two"]),
    "disabled": lambda model: model.base_model.disable_adapter_layers(),
    "merged already": lambda model: model.merge_adapter(),
}


def test_a_loaded_model_is_taken_with_the_adapters_that_act(tmp_path):
    digests = set()
    for name, arrange in STATES.items():
        arrange(model := two_adapters())
        expected = logits(model)
        original = open_checkpoint((model.train(), tiny.tokenizer()))
        digests.add(original.digest())
        round_trip(original, expected, tmp_path / name)
        assert_same(model, expected)
    assert len(digests) == len(STATES)


def test_an_adapter_that_transformers_loaded_is_merged(plain, tmp_path):
    model = AutoModelForCausalLM.from_pretrained(plain[0])
    round_trip(open_checkpoint((model, tiny.tokenizer())), plain[1], tmp_path)


def test_a_copy_never_runs_the_callers_model_through_a_trainers_wrapper(tmp_path):
    model = two_adapters()
    expected = logits(model)
    for wrapped in (model, model.get_base_model()):
        wrapped.forward = torch.autocast("cpu", torch.bfloat16)(wrapped.forward)
    round_trip(open_checkpoint((model, tiny.tokenizer())), expected, tmp_path)


def test_weights_saved_under_wrong_names_are_noticed(plain, tmp_path, monkeypatch):
    original = open_checkpoint(plain[0])
    lm = original.load()
    renamed = {f"module.{name}": weight.clone() for name, weight in lm.model.state_dict().items()}
    monkeypatch.setattr(lm.model, "state_dict", lambda **_: renamed)
    with pytest.raises(unlearner.RunError, match="would not load"):
        save(lm, original, tmp_path, as_adapter=False)


def test_forget_and_audit_refuse_a_dropped_adapter(adapter, record_files, tmp_path, never_loads):
    edit_config(adapter, target_modules=["q_proj"])
    with pytest.raises(InputError, match="unused"):
        unlearner.forget(model=adapter, out=tmp_path / "out", **record_files)
    with pytest.raises(InputError, match="unused"):
        unlearner.audit(model=adapter, original=adapter, out=tmp_path / "out", **record_files)
