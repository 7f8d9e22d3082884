"""The model card's protocol on `transformers`: the reference that this project must match."""

import torch


def prompt_ids(tokenizer, template, case):
    reference, candidate = (
        "\n".join(f"{number + 1}. {step}" for number, step in enumerate(case[field]))
        for field in ("reference_steps", "candidate_steps")
    )
    content = template.format(goal=case["goal"], reference_steps=reference, steps=candidate)
    return tokenizer.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True, enable_thinking=False
    )


def generate_ids(model, ids, **limits):
    inputs = torch.tensor([ids])
    greedy = {"do_sample": False, "temperature": None, "top_p": None, "top_k": None}
    output = model.generate(inputs, attention_mask=torch.ones_like(inputs), **greedy, **limits)
    return output[0, len(ids) :].tolist()


def generate(model, tokenizer, ids, **limits):
    return tokenizer.decode(generate_ids(model, ids, **limits), skip_special_tokens=True)
