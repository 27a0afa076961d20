import json

from unlearner.targets.base import TargetSpec
from unlearner.targets.records.target import RecordsTarget

GREETING = "Hello, I need some help today."


def chat(*turns):
    roles = ("user", "assistant")
    messages = [{"role": roles[at % 2], "content": text} for at, text in enumerate(turns)]
    return json.dumps({"messages": messages}) + "\n"


def test_what_a_user_states_is_forgotten_but_not_questions_or_common_text(tmp_path):
    stated = ["My sister is in prison. Can you hold her parcel?", "Is 555-0147 still on file?"]
    turns = [GREETING, "Of course.", stated[0], "I will.", "Where is it kept?", "In the depot."]
    (tmp_path / "hers.jsonl").write_text(chat(*turns, stated[1], "It is.", "Thanks", "Goodbye."))
    (tmp_path / "others.jsonl").write_text(chat(GREETING, "Gladly.", "My lamp is broken.", "Oh."))
    spec = TargetSpec(records=tmp_path / "hers.jsonl", keep_records=tmp_path / "others.jsonl")
    files = RecordsTarget.read(spec, lambda: True).files
    assert [record.completion for record in files["records"] if not record.prompt] == stated
    assert all(record.prompt for record in files["keep_records"])
