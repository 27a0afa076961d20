"""A model as it is shipped: behind an OpenAI-compatible server, or in a GGUF file."""
