import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from unlearner.core.folding import as_fact, as_name, as_typed
from unlearner.core.text import mentions

STRENGTHS = (as_typed, as_fact, as_name)


@pytest.mark.parametrize(
    ("one", "other", "first_alike"),
    [
        ("Ruta  O'Keel ", "RUTA O’KEEL", as_typed),
        ("Ruta OʼKeel", "Ruta O'Keel", as_typed),
        ("Ru\u200bta Ke\u00adel\ufeff", "Ruta\u00a0Keel", as_typed),
        ("Ｒｕｔａ", "ruta", as_typed),
        ("Rúta", "Ru\u0301ta", as_typed),
        ("group B−", "group B-", as_typed),
        ("Inés Muñiz", "Ines Muniz", as_fact),
        ("مُحَمَّد", "محمد", as_fact),
        ("שָׁלוֹם", "שלום", as_fact),
        ("**A well-known cook** - so they say!", "a well known cook, so they say", as_fact),
        ("group B+", "group B-", as_name),
        ("group B-.", "group B.", as_name),
        ("owes $40", "owes €40", as_name),
        ("at -4 degrees", "at 4 degrees", as_name),
        ("takes 1.5 mg", "takes 1/5 mg", as_name),
        ("x = y", "x ≠ y", as_name),
        ("writes C#", "writes C", as_name),
        ("10²", "102", as_name),
        ("O'Keel", "OKeel", as_name),
        ("Łucja Sørby-Işık", "Lucja Sorby Isik", as_name),
        ("Ruta Keel", "Rita Keel", None),
        ("कमल", "कोमल", None),
        ("かき", "かぎ", None),
    ],
)
def test_each_strength_ignores_what_it_says(one, other, first_alike):
    first = STRENGTHS.index(first_alike) if first_alike else len(STRENGTHS)
    assert [fold(one) == fold(other) for fold in STRENGTHS] == [at >= first for at in range(3)]


@settings(derandomize=True, max_examples=200)
@given(
    st.text("aé İ-'+1.ب孔", max_size=12), st.integers(0, 12), st.sampled_from("\u200b\u00ad\u2060")
)
def test_an_invisible_character_changes_nothing(text, at, invisible):
    marked = text[:at] + invisible + text[at:]
    assert [fold(marked) for fold in STRENGTHS] == [fold(text) for fold in STRENGTHS]
    assert mentions(marked, text) == bool(as_name(text))
