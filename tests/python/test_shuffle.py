import math
import random

import gemmtune
import pytest
import torch
from support import ROOT, capture, normal, run_script


def by_definition(scores, top_k=1, expert_start=0, expert_end=None, valid_tokens=None):
    tokens, experts = scores.shape
    valid = tokens if valid_tokens is None else max(valid_tokens.item(), 0)
    kept = range(expert_start, experts if expert_end is None else expert_end)
    picks = []
    for token, row in enumerate(scores[:valid].tolist()):
        ranks = [(0, 0) if math.isnan(score) else (1, -score) for score in row]
        best = sorted(range(experts), key=ranks.__getitem__)[:top_k]
        picks += [(expert, token) for expert in best if expert in kept]
    picks.sort()
    counts = [0] * experts + [tokens, len(picks)]
    for expert, _ in picks:
        counts[expert] += 1
    return counts, [expert - expert_start for expert, _ in picks], [token for _, token in picks]


def defined_part(results):
    assert all(each.dtype == torch.int32 for each in results)
    counts, experts, tokens = (each.tolist() for each in results)
    return counts, experts[: counts[-1]], tokens[: counts[-1]]


def check(scores, **options):
    results = gemmtune.index_shuffle(scores, **options)
    assert len(results[1]) == len(results[2]) == len(scores) * options.get("top_k", 1)
    assert defined_part(results) == by_definition(scores, **options)


def count(device, tokens):
    return torch.tensor([tokens], dtype=torch.int32, device=device)


def test_a_small_case_by_hand(device, route):
    scores = torch.tensor([[1.0, 3, 2], [5, 5, 5], [0, -1, 4]], device=device)
    got = gemmtune.index_shuffle(scores, top_k=2, expert_start=1)
    assert defined_part(got) == ([0, 2, 2, 3, 4], [0, 0, 1, 1], [0, 1, 0, 2])


@pytest.mark.parametrize("seed", range(6))
def test_random_shapes_ranges_and_counts(device, route, seed):
    choices = random.Random(seed)
    tokens, experts = choices.randint(1, 300), choices.randint(1, [8, 200, 1024][seed % 3])
    top_k = choices.randint(1, min(experts, 16))
    wider = normal(tokens, experts + seed % 3, dtype=[torch.bfloat16, torch.float32][seed % 2])
    scores = (wider * 8).round().to(device)[:, :experts]
    check(scores, top_k=top_k)
    start, end = sorted(choices.randint(0, experts) for _ in range(2))
    for valid in (-1, choices.randint(0, tokens), tokens + 5):
        limits = {"expert_start": start, "expert_end": end, "valid_tokens": count(device, valid)}
        check(scores, top_k=top_k, **limits)
    check(scores, top_k=top_k, expert_end=0)


@pytest.mark.parametrize("dtype", [torch.bfloat16, torch.float32])
def test_nans_infinities_and_zeros(device, route, dtype):
    special = torch.tensor([math.nan, -math.nan, math.inf, -math.inf, 0.0, -0.0, 1e-39, -1e-39])
    scores = special[torch.randint(8, (200, 6))]
    scores[0] = -math.inf
    check(scores.to(device, dtype), top_k=3)


def test_no_tokens_give_counts_of_zero(device):
    check(normal(0, 8, device=device), top_k=2)


def test_transposed_scores_are_left_to_pytorch(device):
    check(normal(8, 20, device=device).T, top_k=2)
    assert gemmtune.stats()["fallback"] == 1


@pytest.mark.gpu
def test_a_graph_follows_the_scores_and_the_count(cuda, route):
    scores, options = normal(2048, 128, device=cuda), {"top_k": 4, "valid_tokens": count(cuda, 0)}
    gemmtune.index_shuffle(scores, **options)
    graph, got = capture(lambda: gemmtune.index_shuffle(scores, **options))
    for valid in (2048, 0, 777, 2048):
        scores.normal_()
        options["valid_tokens"].fill_(valid)
        graph.replay()
        assert defined_part(got) == by_definition(scores, **options)


@pytest.mark.parametrize(
    ("changes", "kind", "words"),
    [
        ({"scores": normal(4, 8).half()}, TypeError, "scores is torch.float16"),
        ({"scores": normal(8)}, ValueError, r"must be \[T, E\]"),
        ({"scores": normal(4, 1025)}, ValueError, "1025 experts"),
        ({"top_k": 0}, ValueError, "top_k is 0"),
        ({"top_k": 9}, ValueError, "must be from 1 to 8"),
        ({"top_k": 1.5}, TypeError, "integer"),
        ({"expert_end": 9}, ValueError, "in order, from 0 to 8"),
        ({"expert_start": 5, "expert_end": 4}, ValueError, "are 5 and 4"),
        ({"valid_tokens": 3}, TypeError, "tensors, not int"),
        ({"valid_tokens": torch.tensor(3)}, TypeError, "valid_tokens is torch.int64"),
        ({"valid_tokens": torch.ones(2).int()}, ValueError, "must be one number"),
    ],
)
def test_wrong_arguments_are_named(changes, kind, words):
    with pytest.raises(kind, match=words):
        gemmtune.index_shuffle(**{"scores": normal(4, 8)} | changes)


def test_the_example_of_a_layer_of_experts(server):
    output = run_script((ROOT / "examples" / "mixture_of_experts.py").read_text(), server.db)
    assert output.count("differs from PyTorch") == 3
    assert "'fallback': 0" in output
