"""Say which parts of a model a run neither changes nor audits, and what it does to the rest."""

from unlearner.models import Checkpoint
from unlearner.models.architecture import language_tower
from unlearner.models.checkpoints.weights import quantisation, spare_tensors


def caveats(model: Checkpoint) -> list[str]:
    notes = []
    reached = {weight for part in language_tower(model.outline) for weight in part.parameters()}
    if beside := [name for name, w in model.outline.named_parameters() if w not in reached]:
        notes.append(
            f"Only the language model is changed or audited, and not the {len(beside):,} tensors "
            f"beside it, such as {beside[0]}. No picture or sound is tried."
        )
    root = model.source and model.source.root
    if root and (spare := spare_tensors(root, model.outline)):
        notes.append(
            f"Transformers runs without {len(spare):,} of the model's tensors, such as {spare[0]}. "
            "They are neither changed nor audited."
        )
    if root and (method := quantisation(root)):
        notes.append(
            f"{root.name} is quantised ({method}), and was read as plain weights. If you quantise "
            "a new model, audit that one too."
        )
    return notes
