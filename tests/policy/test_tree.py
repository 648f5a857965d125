import copy
import random

import pytest
import torch
import transformers

from practicum.errors import PracticumError
from practicum.learning.samples import Sample, micro_batches
from practicum.policy.model import use_tree_attention
from practicum.policy.tree import PrefixTree
from tests.support import FAMILIES, flat_logprobs, make_model


def branching_samples():
    """A header longer than a block, many branches, an exact repeat, a prefix of another, and a second root."""
    rng = random.Random(0)
    sequences = [[rng.randrange(100) for _ in range(150)]]
    for _ in range(14):
        parent = rng.choice(sequences)
        sequences.append(
            parent[: rng.randint(140, len(parent))] + [rng.randrange(100) for _ in range(rng.randint(1, 30))]
        )
    sequences += [sequences[3], sequences[5][:-1], [7, 8, 9, 10]]
    return [Sample(tokens, [*sorted(rng.sample(range(1, len(tokens)), 2)), len(tokens) - 1]) for tokens in sequences]


@pytest.mark.parametrize("max_tokens", [10_000, 200])
@pytest.mark.parametrize("family", FAMILIES)
def test_tree_log_probabilities_and_gradients_equal_one_sequence_at_a_time(family, max_tokens):
    config_class, options = FAMILIES[family]
    flat = make_model(100, config_class, **options).eval()
    tree = copy.deepcopy(flat)
    use_tree_attention(tree)
    batches = list(micro_batches(branching_samples(), max_tokens))
    samples = [sample for batch in batches for sample in batch.samples]
    expected = torch.cat([flat_logprobs(flat, sample, 0.7) for sample in samples])
    actual = torch.cat([batch.logprobs(tree, tree.device, 0.7) for batch in batches])
    assert len(samples) == 18 and (len(batches) == 1) == (max_tokens > 200)
    torch.testing.assert_close(actual, expected, atol=1e-4, rtol=0)
    weights = torch.randn(len(expected)) / len(expected)
    (expected @ weights).backward()
    (actual @ weights).backward()
    for ours, theirs in zip(tree.parameters(), flat.parameters(), strict=True):
        torch.testing.assert_close(ours.grad, theirs.grad, atol=1e-5, rtol=1e-4)


def test_shared_tokens_are_computed_once():
    samples = branching_samples()
    (batch,) = micro_batches(samples, 10_000)
    prefixes = {tuple(sample.tokens[:end]) for sample in samples for end in range(1, len(sample.tokens))}
    assert batch.distinct_tokens == len(prefixes) < sum(len(sample.tokens) for sample in samples) / 5


def test_pruned_nodes_are_used_again():
    tree, kept, dropped, later = PrefixTree(), [], [], []
    assert (tree.extend(kept, [1, 2, 3]), tree.extend(dropped, [1, 4, 5])) == (3, 2)
    tree.keep_only([kept])
    assert tree.extend(later, [1, 4, 6]) == 2
    assert tree.capacity == 5 and set(later[1:]) == set(dropped[1:])


def test_a_model_with_recurrent_layers_is_refused():
    model = make_model(100, transformers.Lfm2Config, layer_types=["conv", "full_attention"]).eval()
    with pytest.raises(PracticumError, match="prefix tree"):
        use_tree_attention(model)
