"""Trains the T5 of tiny_t5.py to translate, with transformers' Seq2SeqTrainer: seq2seq_trainer.py FOLDER > JSON

It writes the records, the starting model, a starting adapter and the trained model to the folder. It prints each step's
loss and gradient norm from either start, and sacreBLEU's scores of the trained model.
"""

import contextlib
import json
import random
import sys
from pathlib import Path

import peft
import sacrebleu
import torch
import transformers

PREFIX = "to de "
STEPS, BATCH_SIZE, HELD_OUT = 20, 6, 11
WORDS = ["ba", "de", "fi", "go", "ku", "la", "me", "no"]


def random_pair(generator):
    words = generator.choices(WORDS, k=generator.randint(2, 12))
    return {"en": " ".join(words), "de": " ".join(["ra", "se", "ti", *words[: generator.randint(1, 3)]])}


def train(model, tokenizer, pairs, folder):
    arguments = transformers.Seq2SeqTrainingArguments(
        str(folder / "trainer"),
        use_cpu=True,
        max_steps=STEPS,
        per_device_train_batch_size=BATCH_SIZE,
        learning_rate=0.005,
        adam_epsilon=1e-5,
        logging_steps=1,
        save_strategy="no",
        train_sampling_strategy="sequential",
        report_to="none",
        disable_tqdm=True,
    )
    trainer = transformers.Seq2SeqTrainer(
        model,
        arguments,
        transformers.DataCollatorForSeq2Seq(tokenizer, model),
        [dict(tokenizer(PREFIX + pair["en"], text_target=pair["de"])) for pair in pairs],
    )
    trainer.train()
    steps = [line for line in trainer.state.log_history if "grad_norm" in line]
    return {"losses": [line["loss"] for line in steps], "norms": [line["grad_norm"] for line in steps]}


def main(folder):
    generator = random.Random(0)
    pairs = [random_pair(generator) for _ in range(STEPS * BATCH_SIZE)]
    (folder / "nested.jsonl").write_text("".join(json.dumps({"translation": pair}) + "\n" for pair in pairs))
    (folder / "flat.csv").write_text("de,en\n" + "".join(f"{pair['de']},{pair['en']}\n" for pair in pairs))

    torch.manual_seed(0)
    tokenizer = transformers.PreTrainedTokenizerFast(
        tokenizer_file=str(folder / "tokenizer.json"), pad_token="<pad>", eos_token="</s>"
    )
    model = transformers.T5ForConditionalGeneration(transformers.T5Config.from_pretrained(folder))
    model.save_pretrained(folder / "start")
    adapted = peft.get_peft_model(
        transformers.T5ForConditionalGeneration.from_pretrained(folder / "start"),
        peft.LoraConfig(task_type="SEQ_2_SEQ_LM", target_modules="all-linear"),
    )
    adapted.save_pretrained(folder / "adapter")
    curves = {"start": train(model, tokenizer, pairs, folder), "adapter": train(adapted, tokenizer, pairs, folder)}
    model.eval().save_pretrained(folder / "trained")

    sources = tokenizer([PREFIX + pair["en"] for pair in pairs[:HELD_OUT]], padding=True, return_tensors="pt")
    texts = tokenizer.batch_decode(model.generate(**sources, max_length=12, num_beams=2), skip_special_tokens=True)
    references = [[pair["de"] for pair in pairs[:HELD_OUT]]]
    return {
        **curves,
        "texts": texts,
        "bleu": sacrebleu.corpus_bleu(texts, references).score,
        "chrf": sacrebleu.corpus_chrf(texts, references).score,
    }


if __name__ == "__main__":
    with contextlib.redirect_stdout(sys.stderr):
        answers = main(Path(sys.argv[1]))
    json.dump(answers, sys.stdout)
