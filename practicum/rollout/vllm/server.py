"""The requests to one vLLM server. Token ids go in and out."""

import os
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import httpx

from practicum.errors import PracticumError
from practicum.rollout.dialogues import MOST_ALTERNATIVES, Completion, Request, best_allowed

_ADAPTER = "practicum"
# A model's own generation config may truncate sampling, which the learner could not reproduce.
_WHOLE_VOCABULARY = {"top_k": 0, "top_p": 1, "min_p": 0, "repetition_penalty": 1}
_RESET_TRIES = 20
_HINTS = {
    "/collective_rpc": "Start it with VLLM_SERVER_DEV_MODE=1.",
    "/v1/load_lora_adapter": "Start it with VLLM_ALLOW_RUNTIME_LORA_UPDATING=1, --enable-lora and --max-lora-rank.",
    "/v1/models": "Set VLLM_API_KEY if it needs a key.",
    "/v1/completions": f"Check vllm.context_tokens, or its --max-model-len and --max-logprobs {MOST_ALTERNATIVES}.",
}


class Down(Exception):
    """The server died, hung or broke. Another one may do."""


class Server:
    def __init__(self, name: str, seconds: float, socket: Path | None = None) -> None:
        """`name` is its address, unless it listens on a Unix socket."""
        self.name, self._model = name, ""
        # vLLM closes a connection that has been idle for 5 s.
        limits = httpx.Limits(max_connections=None, max_keepalive_connections=32, keepalive_expiry=2)
        self._client = httpx.Client(
            base_url="http://vllm" if socket else name.rstrip("/").removesuffix("/v1"),
            headers={"Authorization": f"Bearer {key}"} if (key := os.environ.get("VLLM_API_KEY")) else {},
            timeout=httpx.Timeout(seconds, connect=min(seconds, 10)),
            transport=httpx.HTTPTransport(uds=str(socket) if socket else None, limits=limits),
        )

    def answers(self) -> bool:
        try:
            return self._client.get("/health", timeout=5).is_success
        except httpx.TransportError:
            return False

    def greet(self, prompt: Sequence[int]) -> None:
        """Learns its model's name, and refuses a server whose log-probabilities leave out the temperature."""
        self._model = self._call("GET", "/v1/models").json()["data"][0]["id"]
        cool, warm = ([value for _, value in self._alternatives(prompt, heat)] for heat in (1, 2))
        if warm[0] - warm[-1] > 0.75 * (cool[0] - cool[-1]):
            raise PracticumError(f"Start the vLLM server {self.name} with --logprobs-mode processed_logprobs.")

    def complete(self, request: Request, end: int) -> Completion:
        """A token that is not allowed is replaced, and the rest of the reply is asked for again."""
        reply, allowed = Completion(), request.allowed
        while len(reply.tokens) < request.max_tokens and reply.tokens[-1:] != [end]:
            options = {"temperature": request.temperature, "seed": request.seed, "stop_token_ids": [end]}
            choice = self._generate(request.added + reply.tokens, request.max_tokens - len(reply.tokens), options)
            for token, logprob in zip(choice["token_ids"], choice["logprobs"]["token_logprobs"], strict=True):
                other = None
                if allowed and not allowed([*reply.tokens, token]):
                    other = best_allowed(self._alternatives(request.added + reply.tokens, 1), reply.tokens, allowed)
                    allowed = allowed if other else None
                reply.tokens.append(other[0] if other else token)
                reply.logprobs.append(other[1] if other else logprob)
                if other:
                    break
        return reply

    def score(self, tokens: list[int]) -> list[float]:
        entries = self._generate(tokens, 1, {"temperature": 0, "prompt_logprobs": 0})["prompt_logprobs"]
        return [entry[str(token)]["logprob"] for entry, token in zip(entries[1:], tokens[1:], strict=True)]

    def load_weights(self, folder: Path) -> None:
        self._post("/collective_rpc", method="reload_weights", kwargs={"weights_path": str(folder.resolve())})

    def load_adapter(self, folder: Path) -> None:
        self._post("/v1/load_lora_adapter", lora_name=_ADAPTER, lora_path=str(folder.resolve()), load_inplace=True)
        self._model = _ADAPTER

    def reset_cache(self) -> None:
        for _ in range(_RESET_TRIES):  # a request that timed out may hold its blocks for a moment
            if self._post("/reset_prefix_cache").json()["success"]:
                return
            time.sleep(0.5)
        raise Down("its prefix cache is in use by another client")

    def sleep(self) -> None:
        self._post("/sleep?level=1")  # level 2 would discard the weights

    def wake(self) -> None:
        self._post("/wake_up")

    def close(self) -> None:
        self._client.close()

    def _alternatives(self, prompt: Sequence[int], temperature: float) -> list[tuple[int, float]]:
        options = {"temperature": temperature, "logprobs": MOST_ALTERNATIVES}
        (scores,) = self._generate(prompt, 1, options)["logprobs"]["top_logprobs"]
        found = ((int(name.removeprefix("token_id:")), score) for name, score in scores.items())
        return sorted(found, key=lambda option: -option[1])[:MOST_ALTERNATIVES]

    def _generate(self, prompt: Sequence[int], most: int, options: dict[str, Any]) -> dict[str, Any]:
        body = {"model": self._model, "prompt": list(prompt), "max_tokens": most, "ignore_eos": True, "logprobs": 0}
        body |= {"return_token_ids": True, "return_tokens_as_token_ids": True} | _WHOLE_VOCABULARY | options
        (choice,) = self._post("/v1/completions", **body).json()["choices"]
        if choice["finish_reason"] not in ("stop", "length") or not choice["token_ids"]:
            raise Down(f"it ended a reply with '{choice['finish_reason']}'")
        return dict(choice)

    def _post(self, path: str, **body: Any) -> httpx.Response:
        return self._call("POST", path, body)

    def _call(self, method: str, path: str, body: dict[str, Any] | None = None) -> httpx.Response:
        try:
            try:
                response = self._client.request(method, path, json=body)
            except (httpx.RemoteProtocolError, httpx.ReadError):  # it may only have closed an idle connection
                response = self._client.request(method, path, json=body)
        except httpx.TransportError as error:
            raise Down("it hangs" if isinstance(error, httpx.ReadTimeout) else "it does not answer") from None
        if response.is_server_error or response.status_code == httpx.codes.TOO_MANY_REQUESTS:
            raise Down(f"it answered {response.status_code}: {response.text[:200]}")
        if not response.is_success:
            refusal = f"The vLLM server {self.name} refused {path}: {response.text[:400]}"
            raise PracticumError(f"{refusal}\n{_HINTS.get(path, _HINTS['/collective_rpc'])}")
        return response
