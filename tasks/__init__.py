"""Prefect tasks: each reads its inputs, calls the library, writes its outputs and logs to its run."""

import prefect
from prefect.cache_policies import NO_CACHE

task = prefect.task(cache_policy=NO_CACHE)  # DVC is the only cache
