"""GPT-2's layers are transformers' Conv1D. The model is downloaded on first use."""

import gemmtune
import pytest
import torch
from support import routes
from test_perplexity import TEXT
from transformers import AutoModelForCausalLM, AutoTokenizer

NAME = "distilbert/distilgpt2"


@torch.no_grad()
def test_every_layer_is_tuned_and_the_perplexity_stays(configure):
    configure(on_miss="error")
    ids = AutoTokenizer.from_pretrained(NAME)(TEXT, return_tensors="pt").input_ids
    model = AutoModelForCausalLM.from_pretrained(NAME, dtype=torch.float32)
    wanted = model(ids, labels=ids).loss.exp().item()
    assert wanted < 60
    gemmtune.warmup(gemmtune.patch(model), ids.numel())
    assert model(ids, labels=ids).loss.exp().item() == pytest.approx(wanted, rel=1e-4)
    assert gemmtune.stats() == routes(jit=25)
