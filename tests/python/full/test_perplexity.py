"""A small pretrained model reads a fixed text on tuned kernels. It is downloaded on first use."""

import copy

import gemmtune
import pytest
import torch
from transformers import AutoModelForCausalLM, AutoTokenizer

# Its width of 576 leaves a last block of 64 in every row.
NAME = "HuggingFaceTB/SmolLM2-135M-Instruct"
TEXT = (
    "The river rises in the hills to the north of the town, and runs south through farms and woods "
    "until it meets the sea. In spring the snow melts, and the water covers the low fields for a "
    "week or two. The farmers do not mind, because the flood leaves good soil behind it. In summer "
    "the river is so shallow that children can walk from one bank to the other, and the old stone "
    "bridge seems far too large for it."
)
# bf16 arithmetic alone moves the perplexity by a few thousandths.
TOLERANCE = 0.01


@pytest.fixture(scope="module")
def plain():
    return AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.bfloat16).requires_grad_(False)


@pytest.fixture(scope="module")
def perplexity():
    ids = AutoTokenizer.from_pretrained(NAME)(TEXT, return_tensors="pt").input_ids
    return lambda model: model(ids, labels=ids).loss.exp().item()


def assert_all_tuned():
    assert gemmtune.stats()["fallback"] == 0 < gemmtune.stats()["jit"]


def test_a_patched_model_keeps_its_perplexity(plain, perplexity):
    wanted = perplexity(copy.deepcopy(plain).float())
    assert wanted < 30
    model = gemmtune.from_pretrained(NAME).requires_grad_(False)
    assert perplexity(model) == pytest.approx(wanted, rel=TOLERANCE)
    assert_all_tuned()


@pytest.mark.parametrize(("format", "most_loss"), [("fp8_block", 1.05), ("int4_zero", 1.6)])
def test_a_quantized_model_has_its_dequantized_twins(format, most_loss, plain, perplexity):
    twin = copy.deepcopy(plain).float()
    unrounded = perplexity(twin)
    for name, weight in plain.named_parameters():
        if name.endswith("proj.weight"):
            twin.get_parameter(name).copy_(gemmtune.Weight.quantize(weight, format).dequantize())
    wanted = perplexity(twin)
    assert wanted < most_loss * unrounded
    model = gemmtune.patch(copy.deepcopy(plain), quantize=format)
    assert perplexity(model) == pytest.approx(wanted, rel=TOLERANCE)
    assert_all_tuned()
