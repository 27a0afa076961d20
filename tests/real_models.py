"""Pinned, since what a test expects of a real model rests on one set of weights."""

SMALL = "HuggingFaceTB/SmolLM2-135M-Instruct@12fd25f77366fa6b3b4b768ec3050bf629380bac"
