"""Prefect tasks: each reads its inputs, calls the library, writes its outputs and logs to its run."""
