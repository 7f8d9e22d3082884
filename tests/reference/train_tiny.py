"""Train the tiny Qwen3 checkpoint in tests/data until it has memorised its answers.

Needs the reference environment (CONTRIBUTING.md). Writes the checkpoint, laid out like a TRL
export, and the answers that `transformers` gives with it.
"""

import json
import shutil
from pathlib import Path

import torch
from card import generate, prompt_ids
from tiny_examples import examples
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, trainers
from tokenizers import pre_tokenizers as splitters
from transformers import PreTrainedTokenizerFast, Qwen3Config, Qwen3ForCausalLM

DATA = Path(__file__).parents[1] / "data"
CHECKPOINT = DATA / "tiny-qwen3"
VOCABULARY_ROWS = 640
PROMPT = """Compare the candidate procedure L2 with the reference procedure L1.
List each failure that keeps L2 from reaching the goal. Wording does not matter.
Answer as {{"reasoning": "...", "critical_failures": [...]}} and write nothing else.

Goal: {goal}

L1:
{reference_steps}

L2:
{steps}
"""
CHAT_TEMPLATE = """{%- for message in messages %}
    {{- '<|im_start|>' + message.role + '\\n' + message.content + '<|im_end|>\\n' }}
{%- endfor %}
{%- if add_generation_prompt %}
    {{- '<|im_start|>assistant\\n' }}
    {%- if enable_thinking is false %}
        {{- '<think>\\n\\n</think>\\n\\n' }}
    {%- endif %}
{%- endif %}
"""
QWEN_WORDS = (
    r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*"
    r"|\s*[\r\n]+|\s+(?!\S)|\s+"
)


def train_tokenizer(texts):
    tokenizer = Tokenizer(models.BPE())
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.pre_tokenizer = splitters.Sequence(
        [
            splitters.Split(Regex(QWEN_WORDS), "isolated"),
            splitters.ByteLevel(add_prefix_space=False, use_regex=False),
        ]
    )
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = splitters.ByteLevel.alphabet()
    tokenizer.train_from_iterator(
        texts, trainers.BpeTrainer(vocab_size=620, initial_alphabet=alphabet)
    )
    tokenizer.add_special_tokens(["<|endoftext|>", "<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("<think>", "</think>")])
    return PreTrainedTokenizerFast(
        tokenizer_object=tokenizer,
        eos_token="<|im_end|>",
        pad_token="<|endoftext|>",
        chat_template=CHAT_TEMPLATE,
        model_input_names=["input_ids", "attention_mask"],
    )


def train_model(tokenizer, memorised):
    config = Qwen3Config(
        vocab_size=VOCABULARY_ROWS,
        hidden_size=256,
        intermediate_size=256,
        num_hidden_layers=2,
        num_attention_heads=4,
        num_key_value_heads=2,
        head_dim=32,
        max_position_embeddings=4096,
        rope_theta=1_000_000,
        tie_word_embeddings=False,
        bos_token_id=tokenizer.pad_token_id,
        eos_token_id=tokenizer.eos_token_id,
    )
    model = Qwen3ForCausalLM(config)
    inputs, labels = [], []
    for example in memorised:
        prompt = prompt_ids(tokenizer, PROMPT, example)
        answer = [*tokenizer.encode(example["answer"]), tokenizer.eos_token_id]
        inputs.append(torch.tensor(prompt + answer))
        labels.append(torch.tensor([-100] * len(prompt) + answer))
    inputs = torch.nn.utils.rnn.pad_sequence(inputs, batch_first=True)
    labels = torch.nn.utils.rnn.pad_sequence(labels, batch_first=True, padding_value=-100)

    steps = 900
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0.01)
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 3e-3, total_steps=steps)
    for step in range(steps):
        batch = torch.randperm(len(inputs))[:12]
        loss = model(inputs[batch], labels=labels[batch]).loss
        loss.backward()
        torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        optimizer.step()
        schedule.step()
        optimizer.zero_grad()
        if step % 100 == 0:
            print(f"step {step}: loss {loss.item():.4f}", flush=True)
    return model


def main():
    torch.manual_seed(0)
    memorised = list(examples())
    texts = [PROMPT] * 20 + [
        "\n".join([example["goal"], *example["candidate_steps"], example["answer"]])
        for example in memorised
    ]
    tokenizer = train_tokenizer(texts)
    model = train_model(tokenizer, memorised)

    # Like StepEval's, the stored defaults sample. The judge must ignore them.
    model.generation_config.update(
        do_sample=True,
        temperature=5.0,
        eos_token_id=[tokenizer.eos_token_id, tokenizer.pad_token_id],
    )
    shutil.rmtree(CHECKPOINT, ignore_errors=True)
    model.to(torch.bfloat16).save_pretrained(CHECKPOINT, max_shard_size="1MB")
    tokenizer.save_pretrained(CHECKPOINT)
    (CHECKPOINT / "prompt.md").write_text(PROMPT, encoding="utf-8")

    model = Qwen3ForCausalLM.from_pretrained(CHECKPOINT, dtype="auto")
    with (DATA / "tiny-answers.jsonl").open("w", encoding="utf-8") as answers:
        for example in memorised:
            ids = prompt_ids(tokenizer, PROMPT, example)
            text = generate(model, tokenizer, ids, max_new_tokens=300)
            assert text == example["answer"], f"{example['id']} was not memorised: {text}"
            print(json.dumps(example | {"prompt_ids": ids}, ensure_ascii=False), file=answers)


if __name__ == "__main__":
    main()
