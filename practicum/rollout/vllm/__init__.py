"""vLLM servers as the sampler: one server, its process, and the fleet of them."""
