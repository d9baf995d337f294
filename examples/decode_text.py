"""Continue a text, with a key-value cache that stays in place.

python decode_text.py smollm "The capital of France is" [PROVIDER]

It needs the package tokenizers 1.0 or newer, and a folder that convert_llama.py wrote.
"""

import sys
from collections.abc import Iterator

import numpy as np

import ortc

NEW_TOKENS = 24


def continue_tokens(session: ortc.Session, prompt: list[int], room: int) -> Iterator[int]:
    """The likeliest token, again and again, until `room` tokens fill the cache."""
    device = session.providers[0]
    past, present = {}, {}
    for cache in session.inputs:
        if cache.name.startswith("past."):
            batch, heads, _, width = cache.shape
            buffer = ortc.Value.zeros((batch, heads, room, width), cache.dtype, device)
            past[cache.name] = present[cache.name.replace("past", "present")] = buffer

    total, token = np.int32([len(prompt)]), np.zeros((1, 1), np.int64)
    logits = np.empty(session.outputs[0].shape, np.float32)
    binding = session.bind(
        {"tokens": np.int64([prompt]), "total": total, **past},
        {"logits": logits, **present},
        in_place=True,  # each run adds its tokens to the buffer that it reads
    )
    binding.run()
    binding.set("tokens", token)  # from here on, one at a time
    while total[0] < room:
        token[0, 0] = logits.argmax()
        yield int(token[0, 0])
        total += 1
        binding.run()


if __name__ == "__main__":
    from tokenizers import Tokenizer

    folder, text, *providers = sys.argv[1:]
    tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json").compile()
    prompt = tokenizer.encode(text).ids
    with ortc.Session(f"{folder}/model.onnx", providers or ["cpu"]) as session:
        new = list(continue_tokens(session, prompt, len(prompt) + NEW_TOKENS))
    print(tokenizer.decode(prompt + new))
