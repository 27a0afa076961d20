"""Read a quantised checkpoint as plain weights, where Transformers can."""

from typing import Any

from transformers import FineGrainedFP8Config, Mxfp4Config

from unlearner.core.errors import InputError
from unlearner.core.extras import require_extra
from unlearner.models.checkpoints.source import Source, read_json

BITSANDBYTES = "bitsandbytes"
_UNDONE_ON_LOADING = {"fp8": FineGrainedFP8Config, "mxfp4": Mxfp4Config}


def quantisation(source: Source) -> str:
    """The method's name; empty for plain weights."""
    settings = read_json(source.folder / "config.json")
    if not (own := settings.get("quantization_config")):
        return ""
    own = own if isinstance(own, dict) else {}
    is_bitsandbytes = own.get("load_in_4bit") or own.get("load_in_8bit")
    return BITSANDBYTES if is_bitsandbytes else str(own.get("quant_method", "an unnamed method"))


def require_dequantisable(source: Source) -> None:
    method = quantisation(source.root)
    instead = "Give the model that it was made from" + ", with --base" * bool(source.base)
    if method == BITSANDBYTES:
        try:
            require_extra(BITSANDBYTES, "four-bit", f"{source.root.name} is quantised, and")
        except InputError as error:
            raise InputError(f"{error} Or: {instead}.") from error
    elif method and method not in _UNDONE_ON_LOADING:
        raise InputError(
            f"{source.root.name} is quantised with {method}, which Transformers cannot undo. "
            f"{instead}. To audit it as it is, serve it and give its URL."
        )


def loading_options(method: str) -> dict[str, Any]:
    if method == BITSANDBYTES:
        return {"device_map": {"": "cpu"}}
    return {"quantization_config": _UNDONE_ON_LOADING[method](dequantize=True)} if method else {}


def dequantised(model: Any, method: str) -> Any:
    if method == BITSANDBYTES:
        model.dequantize()
    for owner in (model, model.config):
        for mark in ("quantization_config", "hf_quantizer", "is_quantized", "quantization_method"):
            vars(owner).pop(mark, None)
    for mark in ("is_loaded_in_4bit", "is_loaded_in_8bit"):
        vars(model).pop(mark, None)
    # They would give the plain weights the names of quantised ones on saving.
    vars(model).pop("_weight_conversions", None)
    return model
