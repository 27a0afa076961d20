import tiny
from hypothesis import given, settings
from hypothesis import strategies as st

from unlearner.data.records import Record
from unlearner.model.encoding import Encoder
from unlearner.targets import fitted

ENCODER = Encoder(tiny.tokenizer())


@settings(derandomize=True, deadline=None, max_examples=60)
@given(
    st.sampled_from(["", "Tell me."]),
    st.text("the river 孔子é😀\n.", min_size=1, max_size=40),
    st.integers(1, 40),
    st.sampled_from([64, 100, 512]),
)
def test_windows_fit_and_drop_nothing(prompt, piece, repeats, context):
    text = piece * repeats
    windows = fitted([Record(prompt, text)], ENCODER, context)
    assert "".join(window.completion for window in windows) == text
    assert all(window.prompt == prompt for window in windows)
    assert all(len(ENCODER.encode(window).ids) <= context for window in windows)
