"""Read and write Hugging Face folders, with their adapters."""
