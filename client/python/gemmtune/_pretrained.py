"""from_pretrained: a transformers model from a quantized checkpoint."""

import os
from typing import Any

from ._layers import patch


def from_pretrained(
    path: str | os.PathLike[str],
    *,
    model_class: Any = None,
    quantize_tokens: bool | None = None,
    **options: Any,
) -> Any:
    """Loads a transformers model, whose quantized layers become `Weight`s, and patches it.

    No quantized weight is ever held in 16 bits. An unsupported scheme raises ValueError.

    Args:
        path: A folder, or a model's name on the Hugging Face Hub.
        model_class: By default, the architecture that the checkpoint names.
        quantize_tokens: Whether tokens may be rounded to 8 bits. By default the checkpoint decides.
        options: These go to transformers' `from_pretrained`, such as `device_map` and `dtype`.
    """
    from ._loader import load  # It imports transformers, which nothing else needs.

    loaded = load(path, model_class, quantize_tokens, options)
    patch(loaded[0] if isinstance(loaded, tuple) else loaded)
    return loaded
