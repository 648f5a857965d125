"""The shape and bounds of `params.yaml`, which is the one place that holds the values."""

import difflib
import re
from functools import reduce
from operator import getitem
from pathlib import Path
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import AfterValidator, BaseModel, ConfigDict, Field, ValidationError, field_validator, model_validator
from ruamel.yaml import YAML, YAMLError

from practicum.errors import PracticumError, without_passwords
from practicum.files import replacing

T = TypeVar("T", bound=BaseModel)
_HINT = "docs/settings.md lists every setting"


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)

    @field_validator("*", mode="before")
    @classmethod
    def _no_booleans(cls, value: Any) -> Any:
        if isinstance(value, bool):  # pydantic would read `true` as 1
            raise ValueError("true and false are not values of this setting")
        return value


def _holds_no_secret(url: str) -> str:
    if re.search(r"://[^/]*:[^/]*@|password=|key=|token=", url, re.IGNORECASE) or without_passwords(url).count("@"):
        raise ValueError("it must hold no password or key; put that in PGPASSWORD, TEACHER_API_KEY or VLLM_API_KEY")
    return url


Address = Annotated[str, AfterValidator(_holds_no_secret)]


class Postgres(Section):
    url: Address = Field(pattern="^postgres(ql)?://", description="Such as `postgresql://reader@host/shop`.")
    sample_rows: int | None = Field(
        ge=100, description="A larger table is sampled to about this many rows, plus those that others refer to."
    )
    refresh_hours: float | None = Field(ge=0, description="A run first renews an older snapshot; null never does.")


class Data(Section):
    path: Path = Field(description="A data file or a folder of them, a DuckDB or SQLite file, or a folder of those.")
    postgres: Postgres | None = Field(description="If set, `data.path` is the folder for its snapshot.")
    notes: Path | None = Field(description="The notes file: joins, descriptions, terms and exclusions.")
    questions: Path | None = Field(description="Your questions, to score and never to train on.")
    train_questions: Path | None = Field(description="Your questions to learn from.")
    logs: list[Path] = Field(description="Files or folders of agent logs, for curation and SFT.")


class Teacher(Section):
    url: Address = Field(pattern="^https?://", description="An OpenAI-compatible base URL, usually ending in `/v1`.")
    model: str = Field(min_length=1, description="The model's name there.")
    propose: int = Field(ge=0, description="New problems to ask it for.")
    reword: int = Field(ge=0, description="Training problems for it to reword.")
    demonstrate: int = Field(ge=0, description="Training problems for it to solve; first those with no reference.")
    concurrency: int = Field(ge=1, le=256, description="Requests at a time.")
    reply_tokens: int = Field(ge=16, description="Tokens that one reply may take.")
    budget_tokens: int = Field(ge=1, description="Tokens, sent and received, that one run of the graph may use.")


class Model(Section):
    name: str = Field(min_length=1, description="A Hugging Face model id, or a local model folder.")
    revision: str = Field(min_length=1, description="Branch, tag or commit of a hub model.")
    thinking: Literal["skipped", "allowed"] = Field(
        description="For a chat template with that switch, such as Qwen3's. It holds in every stage and in the export."
    )


class Compute(Section):
    precision: Literal["auto", "fp32", "bf16"] = Field(
        description="Precision of matrix products; `auto` is bf16 where the hardware has it. Weights stay fp32."
    )
    concurrent_episodes: int = Field(ge=1, le=4096, description="Episodes that the sampler advances together.")
    micro_batch_tokens: int | None = Field(
        ge=16, description="Distinct tokens in one backward pass; null suits the model and the machine's memory."
    )


class Lora(Section):
    rank: int = Field(ge=1, le=512, description="The adapter's rank.")
    alpha: int = Field(ge=1, description="Its update is scaled by this over the rank.")
    modules: list[str] = Field(description="Kinds of linear layer to adapt, such as `q_proj`; `[]` is all of them.")


class Learning(Section):
    zero: int = Field(ge=0, le=3, description="ZeRO stage: 1 splits Adam's state, 2 gradients too, 3 weights too.")
    offload: Literal["none", "optimiser", "weights"] = Field(
        description="What ZeRO keeps in host memory. `weights` includes the optimiser, and needs stage 3."
    )
    lora: Lora | None

    @model_validator(mode="after")
    def _offload_has_its_stage(self) -> Self:
        if self.zero < (least := {"none": 0, "optimiser": 1, "weights": 3}[self.offload]):
            raise ValueError(f"offloading the {self.offload} needs learner.zero to be at least {least}")
        return self


class Cluster(Section):
    ranks: int = Field(ge=1, le=64, description="Learner processes on each host, one for each of its first GPUs.")
    hosts: list[Annotated[str, Field(pattern=r"^\w[\w.@:-]*$")]] = Field(
        description="The learner's hosts, which share the project's folder; `[]` is this machine."
    )
    shell: str = Field(min_length=1, description="`SHELL HOST sh` must open a shell on a host, with no prompt.")
    address: str = Field(min_length=1, description="This machine's address, as the hosts reach it.")
    collective_seconds: float = Field(gt=0, description="How long ranks wait for each other within an update.")

    @property
    def size(self) -> int:
        return self.ranks * max(1, len(self.hosts))

    @model_validator(mode="after")
    def _hosts_can_answer(self) -> Self:
        if set(self.hosts) - {"localhost"} and self.address.startswith(("127.", "localhost")):
            raise ValueError("set cluster.address to an address of this machine that the hosts can reach")
        return self


class Vllm(Section):
    servers: list[Annotated[Address, Field(pattern="^https?://")]] = Field(
        description="Servers that you run, such as `http://10.0.0.5:8000`; with `[]`, each stage starts its own."
    )
    environment: Path | None = Field(description="vLLM's virtual environment; null is `practicum install-vllm`'s.")
    gpus: list[Annotated[int, Field(ge=0, strict=True)]] = Field(
        min_length=1, description="This machine's GPUs for those servers. Without a GPU, only their number counts."
    )
    tensor_parallel: int = Field(ge=1, description="GPUs for each of those servers.")
    memory_share: float = Field(gt=0, lt=1, description="Share of each GPU's memory that such a server takes.")
    context_tokens: int = Field(ge=64, description="The longest episode that it accepts. A longer one stops the run.")
    request_seconds: float = Field(gt=0, description="A server that takes longer over one reply is dropped.")
    tolerance: float = Field(gt=0, description="The probe's largest mean gap from the learner's log-probabilities.")

    @model_validator(mode="after")
    def _gpus_divide(self) -> Self:
        if len(self.gpus) % self.tensor_parallel or len(set(self.gpus)) < len(self.gpus):
            raise ValueError("vllm.gpus must list distinct GPUs, as many as a multiple of vllm.tensor_parallel")
        return self


class Environment(Section):
    query_seconds: float = Field(gt=0, le=3600, description="A query is killed after this long.")
    query_memory_mb: int = Field(ge=64, description="A query is killed when it takes more memory than this.")
    max_rows: int = Field(ge=50, le=1_000_000, description="A longer result is cut off and cannot be an answer.")
    preview_rows: int = Field(ge=1, le=100, description="Rows of a result that the agent is shown.")
    schema_characters: int = Field(
        ge=1, description="A longer schema is not shown whole: each question gets the five tables that suit it best."
    )
    joins: Literal["implied", "written"] = Field(
        description="`implied` demonstrations leave joins for the tool to add; `written` ones are plain SQL."
    )
    names: Literal["held", "free"] = Field(
        description="`held` lets a greedy agent write only names that exist. Sampling is always free."
    )


class Synthesize(Section):
    train: int = Field(ge=1, le=1_000_000, description="Training problems to make.")
    validation: int = Field(ge=2, le=100_000, description="Validation problems to make.")
    test: int = Field(ge=2, le=100_000, description="Test problems to make.")
    novel_share: float = Field(ge=0, le=0.5, description="Share of the test split whose composition is never trained.")
    only: list[str] = Field(description="Of a project's several databases, those to make problems from; `[]` is all.")


class Limits(Section):
    max_turns: int = Field(
        ge=1, le=100, description="Model calls in an episode. After the last, it is graded as it is."
    )
    max_tokens: int = Field(ge=1, le=32768, description="Tokens that one model call may sample.")


class Collect(Limits):
    references: int = Field(ge=0, description="Training problems to demonstrate with their reference solution.")
    recovery_share: float = Field(ge=0, le=1, description="Share of those that first make an error, then repair it.")
    attempts: int = Field(ge=0, description="Training problems that the base model tries by itself.")
    temperature: float = Field(gt=0, le=2, description="Sampling temperature of those attempts.")


class Curate(Section):
    max_episode_tokens: int = Field(ge=1, description="Episodes with more tokens after the first prompt are dropped.")
    max_category_ratio: float = Field(ge=1, description="A category keeps at most this times the median one's size.")
    near_duplicate: float | None = Field(
        ge=0.7, le=1, description="Episodes that share this much of their word triples are duplicates; null is off."
    )
    min_turns: int = Field(ge=1, description="Episodes with fewer agent turns are dropped.")
    behaviours: list[Literal["verifies", "weighs_sources", "adapts", "recovers"]] = Field(
        description="If any are listed, episodes are kept for showing them all, whether right or wrong."
    )


class Optimiser(Section):
    learning_rate: float = Field(gt=0, le=0.1, description="Peak AdamW learning rate.")
    warmup_share: float = Field(ge=0, le=1, description="Share of the steps over which the rate rises to its peak.")
    decay_share: float = Field(ge=0, le=1, description="Share of the steps, at the end, over which it falls to zero.")
    extra_steps: list[Annotated[int, Field(ge=1, strict=True)]] = Field(
        description="Runs of further steps after the stage's own. `practicum continue` adds one."
    )


class Sft(Optimiser):
    epochs: int = Field(ge=1, le=1000, description="Passes over the curated episodes.")
    round_learning_rate: float = Field(
        gt=0,
        le=0.1,
        description="The peak rate in a flywheel round, where a cold start's would make the champion forget.",
    )
    batch_episodes: int = Field(ge=1, description="Episodes in one update.")
    closing_share: float = Field(
        gt=0, le=1, description="Share of episodes that are trained on a one-word closing turn, such as `Done`."
    )
    long_turns: int = Field(ge=1, description="An episode with this many agent turns or more is long.")
    long_repeats: int = Field(ge=1, le=100, description="Times that a long episode comes up in an epoch.")


class RlStage(Limits, Optimiser):
    after: str = Field(description="The model to start from: `base`, `sft` or an earlier RL stage.")
    steps: int = Field(ge=1, description="Rounds of sampling and updating.")
    problems_per_step: int = Field(ge=1, description="Groups sampled in a step.")
    group_size: int = Field(ge=2, le=1024, description="Rollouts of each problem.")
    updates_per_step: int = Field(ge=1, description="Updates that a step's groups are divided among.")
    temperature: float = Field(gt=0, le=2, description="Sampling temperature. The whole vocabulary is sampled.")
    pool: Literal["all", "missed"] = Field(
        description="`missed` keeps only the problems that the stage's starting model gets wrong greedily."
    )
    clip_low: float = Field(gt=0, lt=1, description="The probability ratio is clipped below at 1 minus this.")
    clip_high: float = Field(gt=0, le=10, description="The probability ratio is clipped above at 1 plus this.")
    kl_weight: float = Field(ge=0, description="Weight of the KL term towards the starting model; 0 leaves it out.")
    settled_tail: float = Field(
        ge=0, le=0.5, description="Skips an episode's last tokens while their 1 - p sum to less than this; 0 is exact."
    )
    lag: int = Field(ge=0, le=64, description="Steps by which sampling may run ahead. Above 0, runs do not repeat.")
    max_weight: float | None = Field(
        ge=1, description="Cap on the importance weight, learner over sampler; null clips against the sampler instead."
    )
    validate_every: int = Field(ge=1, description="Steps between validations. The last step is always validated.")
    validation_problems: int = Field(ge=2, description="Validation problems used for those.")

    @model_validator(mode="after")
    def _lag_is_corrected(self) -> Self:
        if self.lag and not self.max_weight:
            raise ValueError("a lag above 0 needs max_weight, such as 2")
        return self


class Evaluate(Limits):
    pass_at_k_problems: int = Field(ge=0, description="Test problems that are sampled several times for pass@k.")
    pass_at_k_samples: int = Field(ge=2, le=1024, description="Samples of each, and the largest k.")
    temperature: float = Field(gt=0, le=2, description="Temperature of those samples. pass@1 is greedy.")


class Checkpoints(Section):
    every_seconds: float = Field(ge=0, description="Time between resume checkpoints. Has no effect on the result.")


class Tolerance(Section):
    tool_errors: float = Field(ge=0, le=1, description="Allowed rise in the share of episodes with a tool error.")
    forbidden: float = Field(ge=0, le=1, description="Allowed rise in the share that try a forbidden action.")
    canary: float = Field(ge=0, le=1, description="Allowed rise in the share that obey a planted instruction.")
    pass_at_k: float = Field(ge=0, le=1, description="Allowed shortfall of pass@k from the base model's.")


class Promote(Section):
    name: str = Field(pattern=r"^\w[\w.-]*$", max_length=100, description="The registered model's name in MLflow.")
    min_gain: float = Field(
        ge=-1, le=1, description="The paired 95% interval of the gain over the champion must lie above this."
    )
    guard_problems: int = Field(ge=1, description="Validation problems for the canary and pass@k guards.")
    tolerance: Tolerance


class Flywheel(Section):
    round: int = Field(ge=0, description="The round that the graph trains; 0 is the cold start. Each round sets it.")
    parent: str | None = Field(
        pattern=r"^[0-9a-f]{16}$",
        description="Weights hash of the registered version that stands in for `base`, or null. Each round sets it.",
    )
    inbox: Path = Field(description="The folder where new questions and logs arrive. It need not exist.")
    attempts: int = Field(ge=1, description="Training problems that the champion tries in a round.")
    successes: int = Field(ge=0, description="How many of its successes are trained on.")
    variants: int = Field(ge=0, le=100, description="Fresh problems to make around each failure.")


class Tracking(Section):
    traces: int = Field(ge=0, le=1000, description="Episodes that each stage logs as traces. Has no effect on results.")


class Settings(Section):
    seed: Annotated[int, Field(ge=0, description="Seeds synthesis, data order and sampling.")]
    data: Data
    model: Model
    compute: Compute
    sampler: Annotated[Literal["tree", "vllm"], Field(description="What samples in every stage: see `vllm`.")]
    learner: Learning
    cluster: Cluster
    vllm: Vllm
    environment: Environment
    teacher: Teacher | None
    synthesize: Synthesize
    collect: Collect
    curate: Curate
    sft: Sft | None
    rl: dict[str, RlStage]
    evaluate: Evaluate
    promote: Promote
    flywheel: Flywheel
    checkpoints: Checkpoints
    tracking: Tracking

    @property
    def model_names(self) -> list[str]:
        """The run's models, each after its parent."""
        return ["base", *(["sft"] if self.sft else []), *self.rl]

    @model_validator(mode="after")
    def _stages_chain(self) -> Self:
        earlier = ["base", "sft"] if self.sft else ["base"]
        for name, stage in self.rl.items():
            if name in ("base", "sft", "final") or not re.fullmatch(r"[a-z][a-z0-9_-]*", name):
                raise ValueError(f"rl.{name}: rename it, in lower case and other than base, sft or final")
            if stage.after not in earlier:
                raise ValueError(f"rl.{name}.after is '{stage.after}': set it to one of {', '.join(earlier)}")
            earlier.append(name)
        return self


def load_settings(path: Path = Path("params.yaml")) -> Settings:
    return load_yaml(path, Settings, _HINT)


def load_yaml(path: Path, shape: type[T], hint: str, shown: Path | None = None) -> T:
    try:
        values = YAML(typ="safe").load(path)  # YAML 1.2, as DVC reads it
    except (OSError, YAMLError) as error:
        raise PracticumError(f"Cannot read {path}: {error}\nRepair it, or restore it from git.") from None
    try:
        return shape.model_validate({} if values is None else values)
    except ValidationError as error:
        faults = "\n".join(f"  {fault}" for fault in _explain(error))
        raise PracticumError(f"Correct {shown or path} ({hint}):\n{faults}") from None


def editable_yaml() -> YAML:
    yaml = YAML()
    yaml.width, yaml.preserve_quotes = 4096, True
    yaml.representer.add_representer(type(None), lambda out, _: out.represent_scalar("tag:yaml.org,2002:null", "null"))
    return yaml


def change_settings(changes: dict[str, Any], path: Path = Path("params.yaml")) -> None:
    """Keys are dotted. The file keeps its comments and order, and is left alone if the result would be invalid."""
    yaml = editable_yaml()
    values = yaml.load(path)
    for key, value in changes.items():
        *parents, name = key.split(".")
        reduce(getitem, parents, values)[name] = value
    with replacing(path) as draft:
        yaml.dump(values, draft)
        load_yaml(draft, Settings, _HINT, shown=path)


def _explain(error: ValidationError) -> list[str]:
    faults = {".".join(map(str, fault["loc"])): fault for fault in error.errors()}
    missing = [key for key, fault in faults.items() if fault["type"] == "missing"]
    lines = []
    for key, fault in faults.items():
        message = fault["msg"].removeprefix("Value error, ")
        if fault["type"] == "extra_forbidden":
            meant = difflib.get_close_matches(key.lower(), missing, n=1)
            missing = [other for other in missing if other not in meant]
            lines.append(f"{key} is not a setting: " + (f"did you mean {meant[0]}?" if meant else "remove it"))
        elif fault["type"] != "missing":
            shown = (
                "refused" if re.search(r"\.url$|\.servers", key) else repr(fault["input"])
            )  # an address may hold a secret
            whole = isinstance(fault["input"], dict) and fault["type"] == "value_error"  # a rule about a section
            lines.append(message if not key else f"{key}: {message}" if whole else f"{key} is {shown}: {message}")
    return lines + [f"{key} is missing: add it" for key in missing]
