import pytest

import unlearner
from unlearner.core.errors import InputError
from unlearner.data.records import Columns, read_records
from unlearner.methods.losses.dual_strategy import read_terms
from unlearner.pipeline.config import RunConfig, read_settings
from unlearner.targets.base import TargetSpec
from unlearner.targets.behavior.target import BehaviorTarget
from unlearner.targets.records.target import RecordsTarget

FRAME = "question,answer\r\nWho rents flat 4?,It is let to {} now.\r\n"


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        ("cp1252", "Søren"),
        ("cp1250", "Małgorzata Żółć"),
        ("cp1251", "Василиса Орлова"),
        ("cp1254", "Ayşe Yılmaz"),
        ("big5", "陳美玲住在台北"),
        ("shift_jis", "山田はなこ"),
    ],
)
def test_a_code_page_is_detected_and_never_silently(save, encoding, name):
    read = read_records(save("a.csv", FRAME.format(name), encoding))
    assert read.records[0].completion == f"It is let to {name} now."
    [note] = read.notes
    assert all(part in note for part in (read.encoding, repr(name.split()[0]), "--encoding"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32"])
@pytest.mark.parametrize("name", ["Eli", "Zoë", "a+AGE-b ~{c~}"])
def test_unicode_needs_no_note(save, encoding, name):
    read = read_records(save("a.csv", FRAME.format(name), encoding))
    assert name in read.records[0].completion
    assert (read.encoding, read.notes) == (encoding, ())


def test_the_named_encoding_reaches_every_file(save):
    def saved(name, text):
        return save(name, text, "cp850")

    def read(kind, **options):
        return kind.read(TargetSpec(**options, encoding="cp850"), lambda: True)

    forget, retain = (saved(f"{name}.csv", FRAME.format(name)) for name in ("Zoë", "Inés"))
    target = read(RecordsTarget, records=forget, keep_records=retain)
    assert "Zoë" in target.files["records"][0].completion
    assert "Inés" in target.files["keep_records"][0].completion
    examples = saved("e.csv", "text,label\n" + "".join(f"Zoë {n},{n % 2}\n" for n in range(16)))
    target = read(
        BehaviorTarget, behavior="rudeness", examples=examples, probes=saved("p.txt", "Inés")
    )
    assert target.behavior.examples.unwanted[0] == "Zoë 1"
    assert [note[:5] for note in target.notes] == ["e.csv", "p.txt"]
    file = saved("a.toml", 'who = "Zoë"')
    config = RunConfig(command="forget", out="unused", config=file, encoding="cp850")
    assert read_settings(config) == {"who": "Zoë"}
    with pytest.raises(InputError, match="line 2: not text in utf-8"):
        unlearner.audit(records=forget, encoding="utf8", model="a", original="b", out="out")


@pytest.mark.parametrize("encoding", ["klingon", "rot13", "zlib", "a\0"])
def test_an_unknown_encoding_is_refused(save, encoding):
    with pytest.raises(InputError, match="not a text encoding"):
        read_records(save("a.csv", FRAME), encoding=encoding)


def test_an_error_that_a_wrong_guess_could_cause_names_the_guess(save):
    name = save("a.csv", "who,text\nZoë,Hello\n", "cp850")
    with pytest.raises(InputError, match=r"(?s)no row has 'Zoë'.*--encoding"):
        read_records(name, Columns(where=(("who", "Zoë"),)))


def test_a_term_list_passes_on_its_guessed_encoding(save):
    warnings = []
    read_terms(save("terms.csv", "term,level\nSjögren syndrome,4\n", "cp1252"), warnings.append)
    [warning] = warnings
    assert all(part in warning for part in ("terms.csv: ", "'Sjögren'"))
