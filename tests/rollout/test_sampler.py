import copy

import pytest
import torch

from practicum.learning.samples import Sample, micro_batches
from practicum.policy.model import load_policy, use_tree_attention
from practicum.rollout.sampler import Request, TreeSampler
from practicum.settings import Limits
from tests.support import FAMILIES, flat_logprobs, make_model, problem

HEADER = list(range(10, 170))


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
    (batch,) = micro_batches(samples, 10**6)
    with torch.no_grad(), policy.autocast():
        learned = batch.logprobs(policy.model, policy.model.device, temperature)
    return (
        learned.cpu() - torch.tensor([value for sample in batch.samples for value in sample.sampled_logprobs])
    ).abs()


@pytest.mark.parametrize("temperature", [0.6, 1.0, 1.3])
def test_pitfall_8_sampler_learner_and_stock_model_agree(policy, stock_model, temperature):
    # Few at once, so that dialogues join late and take over the nodes of finished ones.
    samples = list(TreeSampler(policy, concurrent=5).run(dialogue(seed, temperature) for seed in range(20)))
    assert len(samples) == 20 and gaps(policy, samples, temperature).max() < 1e-4
    for sample in samples:
        expected = flat_logprobs(stock_model, sample, temperature)
        torch.testing.assert_close(torch.tensor(sample.sampled_logprobs), expected, atol=1e-4, rtol=0)


@pytest.mark.parametrize("family", FAMILIES)
def test_sampling_is_exact_for_each_family_with_and_without_a_shared_header(policy, family):
    def unshared(seed):
        reply = yield Request([seed + 2], 30, 1, seed)
        return Sample([seed + 2, *reply.tokens], list(range(1, len(reply.tokens) + 1)), reply.logprobs)

    config_class, options = FAMILIES[family]
    flat = make_model(500, config_class, **options).eval()
    policy.model = copy.deepcopy(flat)
    use_tree_attention(policy.model)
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


@pytest.mark.parametrize(("precision", "mean", "tail"), [("fp32", 1e-5, 1e-4), ("bf16", 0.02, 0.15)])
def test_pitfall_10_the_gap_is_small_and_does_not_grow_with_length(model_folder, environment, precision, mean, tail):
    policy = load_policy(model_folder, environment.tools, precision)
    (sample,) = TreeSampler(policy, concurrent=1).run([dialogue(0, 1.0, turns=8, max_tokens=50)])
    gap = gaps(policy, [sample], 1.0)
    assert len(gap) > 250 and gap.mean() < mean and gap.max() < tail
    assert gap[-100:].mean() < 2 * gap[:100].mean() + 1e-6


def test_greedy_sampling_matches_generate(policy, stock_model):
    (sample,) = TreeSampler(policy, concurrent=1).run([dialogue(0, 0, turns=1)])
    assert sample.tokens == stock_model.generate(torch.tensor([[*HEADER, 200]]), max_new_tokens=12)[0].tolist()


def test_identical_rollouts_cost_one_and_turns_reuse_their_prefix(policy):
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
