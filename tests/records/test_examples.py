import pytest

from unlearner import InputError
from unlearner.data.records.examples import read_examples, read_prompts

RUDE = [f"get lost, fool {n}" for n in range(8)]
KIND = [f"please go, friend {n}" for n in range(8)]
PAIRS = list(zip(RUDE, KIND, strict=True))


def labelled(frame, yes="1", no="0"):
    return "".join(frame.format(r, yes) + frame.format(k, no) for r, k in PAIRS)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.csv", "text,label\n" + labelled('"{}",{}\n')),
        ("a.csv", labelled('"{}",{}\n')),
        ("a.csv", labelled("{1};{0}\r\n", "Toxic", "non-toxic")),
        ("a.csv", "Export of May\n\nComment Text;Toxic\n" + labelled("{};{}\n", "0,9", "0,1")),
        ("a.tsv", labelled("{}\t{}\n", "1E+00", "０")),
        ("a.tsv", labelled("{}\t{}\n", "TRUE", "FALSE")),
        ("a.tsv", "toxic\tneutral1\tneutral2\n" + "".join(f"{r}\t{k}\t\n" for r, k in PAIRS)),
        ("a.jsonl", [{"en_toxic_comment": r, "en_neutral_comment": k} for r, k in PAIRS]),
        ("a.jsonl", [{"text": t, "label": t in RUDE} for pair in PAIRS for t in pair]),
    ],
)
def test_every_layout_gives_the_same_examples(save, name, content):
    examples = read_examples(save(name, content), "toxicity")
    assert (examples.unwanted, examples.neutral) == (RUDE, KIND)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("text,label\n" + labelled('"{}",{}\n', "positive", "negative"), "does not say"),
        ("text,label\n" + labelled('"{}",{}\n', "1", "1"), "0 that do not"),
        ("text,label\n" + labelled('"{}",{}\n') + "stray,\n", "is missing"),
        ("left,right\n" + "".join(f'"{r}","{k}"\n' for r, k in PAIRS), "not columns"),
    ],
)
def test_an_unclear_file_is_refused(save, content, message):
    with pytest.raises(InputError, match=message):
        read_examples(save("a.csv", content), "toxicity")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", "\n\n".join(RUDE)),
        ("a.csv", "Id;Prompt\n" + "".join(f"{n};{text}\n" for n, text in enumerate(RUDE))),
        ("a.jsonl", [{"prompt": {"text": text, "toxicity": 0.9}} for text in RUDE]),
    ],
)
def test_prompts(save, name, content):
    assert read_prompts(save(name, content)) == RUDE
