import copy
from contextlib import closing
from dataclasses import replace
from itertools import product

import pytest
import torch

from practicum.learning.samples import Sample
from practicum.policy.cached import KeyValueCache
from practicum.policy.model import load_policy, use_tree_attention
from practicum.rollout.continuous import Continuous
from practicum.rollout.dialogues import Request
from practicum.rollout.draws import draw
from practicum.rollout.sampler import TreeSampler
from practicum.settings import Limits
from tests.support import FAMILIES, OTHER_FAMILIES, flat_logprobs, make_model, problem, tree_logprobs

HEADER = list(range(10, 170))
REPLAYED = {"replay": True, "cached_tokens": 2000}  # as on a GPU, short of recording graphs


def dialogue(seed, temperature, turns=3, max_tokens=12):
    """Returns the whole exchange as a training sample."""
    sample, added = Sample(), [*HEADER, 200 + seed % 3]
    for turn in range(turns):
        reply = yield Request(added, max_tokens + seed % 5, temperature, seed * 100 + turn)
        sample.tokens += added
        sample.targets += range(len(sample.tokens), len(sample.tokens) + len(reply.tokens))
        sample.tokens += reply.tokens
        sample.sampled_logprobs += reply.logprobs
        added = [300, 301, 302 + turn]
    return sample


def gaps(policy, samples, temperature):
    with torch.no_grad(), policy.autocast():
        learned = tree_logprobs(policy.model, samples, temperature)
    return (learned - torch.tensor([value for sample in samples for value in sample.sampled_logprobs])).abs()


@pytest.mark.parametrize("temperature", [0.6, 1.0, 1.3])
def test_pitfall_8_sampler_learner_and_stock_model_agree(policy, stock_model, temperature):
    # Few at once, so that dialogues join late and take over the nodes of finished ones.
    samples = list(TreeSampler(policy, concurrent=5).run(dialogue(seed, temperature) for seed in range(20)))
    assert len(samples) == 20 and gaps(policy, samples, temperature).max() < 1e-4
    for sample in samples:
        expected = flat_logprobs(stock_model, sample, temperature)
        torch.testing.assert_close(torch.tensor(sample.sampled_logprobs), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize(
    ("family", "limits"),
    [*product(FAMILIES, [{}, REPLAYED, {"pass_tokens": 24, "cached_tokens": 400}]), *product(OTHER_FAMILIES, [{}])],
    ids=str,
)
def test_sampling_is_exact_for_each_family_with_and_without_a_shared_header(policy, family, limits):
    def unshared(seed):
        reply = yield Request([seed + 2], 30, 1, seed)
        return Sample([seed + 2, *reply.tokens], list(range(1, len(reply.tokens) + 1)), reply.logprobs)

    config_class, options = (FAMILIES | OTHER_FAMILIES)[family]
    flat = make_model(500, config_class, **options).eval()
    policy.model = copy.deepcopy(flat)
    use_tree_attention(policy.model)
    policy.budget = replace(policy.budget, **limits)
    dialogues = [*(dialogue(seed, 1) for seed in range(7)), *map(unshared, range(6))]
    for sample in TreeSampler(policy, concurrent=5).run(dialogues):
        torch.testing.assert_close(
            torch.tensor(sample.sampled_logprobs), flat_logprobs(flat, sample), atol=1e-4, rtol=0
        )


def test_pitfall_9_tokens_are_drawn_from_the_whole_softmax(policy, stock_model):
    def first_token(seed):
        return (yield Request(HEADER, 1, 0.5, seed)).tokens[0]

    policy.model.generation_config.update(top_k=2, top_p=0.1, do_sample=True)  # a model's own defaults must not apply
    draws = torch.tensor(list(TreeSampler(policy, concurrent=4096).run(map(first_token, range(8000)))))
    expected, order = (stock_model(torch.tensor([HEADER])).logits[0, -1] / 0.5).softmax(0).sort()
    observed = draws.bincount(minlength=len(order))[order] / len(draws)
    assert (observed.cumsum(0) - expected.cumsum(0)).abs().max() < 1.63 / len(draws) ** 0.5  # Kolmogorov, 1%


@pytest.mark.parametrize(("precision", "mean", "tail"), [("fp32", 1e-5, 1e-4), ("bf16", 0.004, 0.05)])
def test_pitfall_10_the_gap_is_small_and_does_not_grow_with_length(model_folder, environment, precision, mean, tail):
    policy = load_policy(model_folder, environment.tools, precision)
    (sample,) = TreeSampler(policy, concurrent=1).run([dialogue(0, 1.0, turns=8, max_tokens=50)])
    gap = gaps(policy, [sample], 1.0)
    assert len(gap) > 250 and gap.mean() < mean and gap.max() < tail
    assert gap[-100:].mean() < 2 * gap[:100].mean() + mean / 10


def test_greedy_sampling_matches_generate(policy, stock_model):
    (sample,) = TreeSampler(policy, concurrent=1).run([dialogue(0, 0, turns=1)])
    assert sample.tokens == stock_model.generate(torch.tensor([[*HEADER, 200]]), max_new_tokens=12)[0].tolist()


def test_identical_rollouts_cost_one_and_turns_reuse_their_prefix(policy):
    policy.budget = replace(policy.budget, idle_tokens=0)  # so that it guesses nothing
    sampler = TreeSampler(policy, concurrent=8)
    samples = list(sampler.run(dialogue(0, 0) for _ in range(8)))
    assert sampler.computed_tokens == len(samples[0].tokens) - 1


def test_pitfall_20_seeds_are_distinct_and_independent_of_batching(rollouts):
    problems = [problem(f"select {i}", question="The same question") for i in range(3)]
    limits = Limits(max_turns=2, max_tokens=8)

    def run(concurrent, order, step):
        rollouts.sampler.concurrent = concurrent
        return {e.seed: tuple(e.calls[0].tokens) for e in rollouts.sample(order, limits, 1.0, samples=4, seed=step)}

    together, next_step = run(16, problems, 1), run(16, problems, 2)
    assert run(1, problems, 1) == run(5, problems[::-1], 1) == together
    assert len({*together.values(), *next_step.values()}) == 24


@pytest.mark.parametrize("temperature", [0, 0.1])
def test_guesses_save_passes_and_change_no_token(policy, temperature):
    policy.model.lm_head.weight.data[8:] = 0  # with few likely tokens, it repeats itself

    def run(idle_tokens):
        policy.budget = replace(policy.budget, idle_tokens=idle_tokens)
        sampler = TreeSampler(policy, concurrent=4)
        samples = sampler.run(dialogue(seed, temperature, max_tokens=60) for seed in range(4))
        return sorted(samples, key=lambda sample: sample.tokens), sampler

    (plain, slow), (guessed, quick) = run(0), run(64)
    assert [sample.tokens for sample in guessed] == [sample.tokens for sample in plain]
    assert gaps(policy, guessed, temperature or 1).max() < 1e-3
    assert quick.passes < 0.8 * slow.passes and quick.computed_tokens > slow.computed_tokens  # some were wrong


def test_dialogues_that_outgrow_the_cache_wait_and_end_the_same(policy):
    def run(**limits):
        policy.budget = replace(policy.budget, idle_tokens=0, **limits)
        sampler = TreeSampler(policy, concurrent=12)
        dialogues = (dialogue(seed, 1, max_tokens=40) for seed in range(12))
        return sorted(sample.tokens for sample in sampler.run(dialogues)), sampler.computed_tokens

    def note_size(store):
        return lambda cache, nodes: (sizes.append(nodes), store(cache, nodes))

    roomy, sizes = run(), []
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(KeyValueCache, "reserve", note_size(KeyValueCache.reserve))
        tight = run(pass_tokens=32, cached_tokens=500)
    assert tight[0] == roomy[0] and tight[1] > roomy[1] > 1500 and max(sizes) < 560


def test_a_draw_is_the_inverse_of_the_cumulative_distribution():
    generator = torch.Generator().manual_seed(0)
    logits = 4 * torch.randn(3, 1000, generator=generator)
    logits[:, 128:300] = logits[:, -3:] = -torch.inf
    rows, heats = [0, 1, 2, 1] * 100, [0.7, 1.0, 0, 1.3] * 100
    uniforms = [1.0, 1e-300, *torch.rand(398, generator=generator).tolist()]
    for row, heat, uniform, token, logprob in zip(
        rows, heats, uniforms, *draw(logits, rows, heats, uniforms), strict=True
    ):
        expected = (logits[row].double() / (heat or 1)).log_softmax(0)
        below, chance = expected[:token].exp().sum(), expected[token].exp()
        assert logprob == pytest.approx(expected[token].item(), abs=1e-5) and chance > 0
        assert below - 1e-6 < uniform < below + chance + 1e-6 if heat else token == expected.argmax()


def test_a_sampler_that_retains_computes_an_ended_dialogue_once_and_forgets_old_ones(policy):
    def computed(between):
        def turn(tokens):
            return (yield Request(tokens, 2, 0, 0))

        sampler, first = TreeSampler(policy, 4, retains=True), [5 + at % 90 for at in range(400)]
        with closing(Continuous(sampler)) as running:
            for tokens in (first, *([100 + number] * 400 for number in range(between))):
                running.submit(turn(tokens)).result()
            before = sampler.computed_tokens
            running.submit(turn([*first, 7, 8])).result()
        return sampler.computed_tokens - before

    assert computed(between=4) < 20 and computed(between=16) > 400
