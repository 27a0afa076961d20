"""The files that are copied along with a model: its licence and its processor's settings."""

from fnmatch import fnmatch

TERMS = ["LICEN[CS]E*", "[Ll]icen[cs]e*", "NOTICE*", "[Nn]otice*", "*USE_POLICY*", "USAGE_POLICY*"]
_SETTINGS = ["*processor_config.json", "tekken.json", "params.json"]


def is_companion(name: str) -> bool:
    return any(fnmatch(name.upper(), kind.upper()) for kind in TERMS + _SETTINGS)
