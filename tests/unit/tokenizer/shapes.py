"""Awkward texts, and small tokenizers that have the same stages ("shape") as real ones that tests cannot download."""

import io
import json
import random
import unicodedata
from pathlib import Path

from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, processors, trainers

# Tokenizers have been seen to differ on each of these. Invisible and look-alike characters are written as escapes.
FRAGMENTS = [
    *["the", "summarize:", "Straße", "naïve", "1,024", "don't", "lll", "a444", "----------", "ggggg", "{", "\\", "~"],
    *[" ", " ", " ", "  ", "\t", "\n", "\r\n", "▁", "▁▁", "\xa0", "\x85", "\u2003", "\u2028", "\u3000", "\u200b"],
    *["\0", "\x01", "\x1c", "\x7f", "\xad", "\ufeff", "\ufffd", "\u0600", "\u200d", "\ufe0f"],
    *["\u0301", "\u0323\u0307", "e\u0301", "ª", "²", "½", "…", "™", "\ufb01", "\uff21", "\uff76\uff9e", "\u212b"],
    *["한국어", "ㅋㅋ", "\u1112\u1161\u11ab", "漢字", "ไทย\u0e33", "क्षि", "مرحبا", "Ⓐ", "_"],
    *["😀", "👍🏽", "👩\u200d👧", "🇰🇷", "1\ufe0f\u20e3"],
    *["</s>", "<pad>", "<unk>", "<extra_id_0>", "<extra_id_10>", "<extra_id_1", "<", "<sep>", "[L]", "[R]", "word"],
    *["<s>", "[MASK]", "[mask]", "<|endoftext|>", "<|im_end|>", "<|eot_id|>", "<mask>", "<0x0A>", "##ing", "Ġ"],
    *["I'LL", "'S", "it's", "12345", "٣٤", "İ", "ΟΔΟΣ", "\u180e", "\n\n", " \n ", "?!", "x" * 101, "\U000f0000"],
]
ADDED_TOKENS = [
    {"content": "<sep>", "special": True, "normalized": False},
    {"content": "[L]", "lstrip": True, "normalized": False},
    {"content": "[R]", "rstrip": True},
    {"content": "word", "single_word": True},
    {"content": "\ufb01the"},
    {"content": "한국"},
    {"content": "한국어"},
]
WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|%s| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
CHAT_TOKENS = ["<|endoftext|>", "<|im_start|>", "<|im_end|>", "<|start_header_id|>", "<|end_header_id|>", "<|eot_id|>"]
BEHAVIORS = ["removed", "isolated", "merged_with_previous", "merged_with_next", "contiguous"]


def awkward_texts(count=3000):
    rng = random.Random(0)
    mixed = ["".join(rng.choices(FRAGMENTS, k=rng.randint(2, 10))) for _ in range(count)]
    runs = [start + letter * length for start in ("", "1") for letter in "0134.-=_*glx " for length in range(2, 20)]
    return ["", *FRAGMENTS, *mixed, *runs]


def around_each_character(setting):
    """Substitutes each Unicode character that Python knows for the @ in `setting`, and joins 16 results per text."""
    known = [chr(code) for code in range(0x110000) if unicodedata.category(chr(code)) not in ("Cn", "Cs", "Co")]
    parts = [setting.replace("@", character) for character in known]
    return [" ".join(parts[start : start + 16]) for start in range(0, len(parts), 16)]


def training_text():
    return [*(Path(__file__).parents[3] / "LICENSE").read_text().split("\n\n"), *awkward_texts(300)]


def byte_level(digits, ignore_merges):
    tokenizer = Tokenizer(models.BPE(ignore_merges=ignore_merges))
    split = pre_tokenizers.Split(Regex(WORDS % digits), "isolated")
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([split, pre_tokenizers.ByteLevel(False, use_regex=False)])
    tokenizer.decoder = decoders.ByteLevel()
    alphabet = pre_tokenizers.ByteLevel.alphabet()
    trainer = trainers.BpeTrainer(vocab_size=1500, initial_alphabet=alphabet, show_progress=False)
    tokenizer.train_from_iterator(training_text(), trainer)
    return tokenizer


def edited(tokenizer, edit):
    description = json.loads(tokenizer.to_str())
    edit(description)
    return Tokenizer.from_str(json.dumps(description))


def starting_with_bos(tokenizer):
    return processors.TemplateProcessing(single="<s> $A", special_tokens=[("<s>", tokenizer.token_to_id("<s>"))])


def llama3():
    # With merges missing, some tokens can only be reached as whole words.
    def drop_merges(description):
        del description["model"]["merges"][::7]

    tokenizer = edited(byte_level(r"\p{N}{1,3}", ignore_merges=True), drop_merges)
    tokenizer.add_special_tokens(["<s>", "</s>", *CHAT_TOKENS])
    tokenizer.post_processor = processors.Sequence([processors.ByteLevel(), starting_with_bos(tokenizer)])
    return tokenizer


def qwen():
    tokenizer = byte_level(r"\p{N}", ignore_merges=False)
    tokenizer.normalizer = normalizers.NFC()
    tokenizer.add_special_tokens(CHAT_TOKENS)
    tokenizer.add_tokens([AddedToken(**settings) for settings in ADDED_TOKENS])
    return tokenizer


def mistral():
    tokenizer = Tokenizer(models.BPE(unk_token="<unk>", fuse_unk=True, byte_fallback=True))
    tokenizer.pre_tokenizer = pre_tokenizers.Metaspace(prepend_scheme="first", split=False)
    first = ["<unk>", "<s>", "</s>", *(f"<0x{byte:02X}>" for byte in range(256))]
    settings = {"vocab_size": 1200, "limit_alphabet": 70, "max_token_length": 9, "show_progress": False}
    tokenizer.train_from_iterator(training_text(), trainers.BpeTrainer(special_tokens=first, **settings))
    tokenizer = edited(tokenizer, lambda description: description.update(added_tokens=description["added_tokens"][:3]))
    tokenizer.post_processor = starting_with_bos(tokenizer)
    steps = [decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(), decoders.Strip(" ", 1, 0)]
    tokenizer.decoder = decoders.Sequence(steps)
    return tokenizer


def llama2():
    tokenizer = edited(mistral(), lambda description: description.update(pre_tokenizer=None))
    tokenizer.normalizer = normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")])
    tokenizer.add_tokens([AddedToken(**settings) for settings in ADDED_TOKENS])
    return tokenizer


def families():
    return {"llama2": llama2(), "mistral": mistral(), "llama3": llama3(), "qwen": qwen()}


def gpt2(*first_steps):
    tokenizer = Tokenizer(models.BPE())
    last_step = pre_tokenizers.ByteLevel(False)
    tokenizer.pre_tokenizer = pre_tokenizers.Sequence([*first_steps, last_step]) if first_steps else last_step
    tokenizer.decoder = decoders.ByteLevel()
    settings = {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet(), "special_tokens": ["<s>", "</s>"]}
    tokenizer.train_from_iterator(
        training_text(), trainers.BpeTrainer(vocab_size=1500, show_progress=False, **settings)
    )
    return tokenizer


def cased_bert():
    tokenizer = Tokenizer(models.WordPiece(unk_token="[UNK]"))
    tokenizer.normalizer = normalizers.BertNormalizer(lowercase=False)
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    special = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]"]
    trainer = trainers.WordPieceTrainer(vocab_size=800, special_tokens=special, show_progress=False)
    tokenizer.train_from_iterator(training_text(), trainer)
    return tokenizer


def large_mistral():
    """transformers fixes Mistral's regular expression only in a vocabulary of over 100,000 tokens."""

    def enlarge(description):
        vocabulary = description["model"]["vocab"]
        vocabulary |= {f"<{number}>": number for number in range(len(vocabulary), 100_100)}

    return edited(byte_level(r"\p{N}", ignore_merges=False), enlarge)


def gemma(splits):
    """Gemma 1 has no pre-tokenizer, and the later ones have one that finds no space left to split at."""
    tokenizer = edited(mistral(), lambda description: description.update(pre_tokenizer=None))
    tokenizer.normalizer = normalizers.Replace(" ", "▁")
    if splits:
        tokenizer.pre_tokenizer = pre_tokenizers.Split(" ", "merged_with_previous")
    tokenizer.add_special_tokens(["<pad>", "<eos>", "<bos>"])
    tokenizer.add_tokens([AddedToken(text, normalized=False) for text in ("\n", "\n\n", "▁▁")])
    return tokenizer


def qwen3_5():
    """Unlike Qwen2's, its words include combining marks."""
    words = (WORDS % r"\p{N}").replace(r"\p{L}+", r"[\p{L}\p{M}]+").replace(r"[^\s\p{L}", r"[^\s\p{L}\p{M}")

    def change_words(description):
        description["pre_tokenizer"]["pretokenizers"][0]["pattern"]["Regex"] = words

    return edited(qwen(), change_words)


def for_classes():
    """Returns a tokenizer for each of transformers' classes that strain knows."""
    digits = gpt2(pre_tokenizers.Digits(True))
    newer = {"gemma": gemma(False), "gemma3": gemma(True), "qwen3_5": qwen3_5()}
    return families() | newer | {"gpt2": gpt2(), "digits": digits, "bert": cased_bert(), "large": large_mistral()}


def stages():
    """Covers the remaining stages and settings. The tokens can span words, so they show where a text was split."""
    base = mistral()
    spaces = normalizers.Replace(" ", "▁")
    normal = [normalizers.NFD(), normalizers.NFKC(), normalizers.NFKD(), normalizers.Lowercase()]
    normal += [
        normalizers.StripAccents(),
        normalizers.Replace(Regex(r"\s*"), "e"),
        normalizers.Replace(Regex(r"\W"), ""),
    ]
    normal += [normalizers.BertNormalizer(False, False, True, False), normalizers.BertNormalizer(strip_accents=False)]
    splits = [pre_tokenizers.Whitespace(), pre_tokenizers.Digits(False), pre_tokenizers.ByteLevel(True)]
    splits += [pre_tokenizers.Punctuation(behavior) for behavior in BEHAVIORS]
    splits += [pre_tokenizers.Split(Regex("[lt1]|g*"), behavior) for behavior in BEHAVIORS]
    splits += [pre_tokenizers.Split("l", behavior, invert=True) for behavior in BEHAVIORS]
    all_shapes = {}
    for index, stage in enumerate(normal + splits):
        tokenizer = edited(base, lambda description: description.update(decoder=None))
        tokenizer.normalizer = stage if index < len(normal) else spaces
        tokenizer.pre_tokenizer = stage if index >= len(normal) else pre_tokenizers.Metaspace()
        all_shapes[f"{index}-{type(stage).__name__}"] = tokenizer
    for name, settings in {"fused": {}, "unfused": {"fuse_unk": False}, "dropped": {"unk_token": None}}.items():
        all_shapes[name] = edited(base, lambda each, more=settings: each["model"].update(byte_fallback=False, **more))
    return all_shapes


def t5_variants(folder):
    """Returns T5's tokenizer with added tokens and with the stages that other versions of transformers write."""
    all_shapes = {}
    for scheme, first_step in [("always", "marks"), ("first", "marks"), ("always", "spaces"), ("never", "unsplit")]:
        tokenizer = Tokenizer.from_file(f"{folder}/tokenizer.json")
        steps = [normalizers.Strip(left=False, right=True), normalizers.Replace(Regex(" {2,}"), "▁")]
        tokenizer.normalizer = normalizers.Sequence([tokenizer.normalizer, *steps, normalizers.Replace(".", "$0 ..")])
        marks = pre_tokenizers.Metaspace(prepend_scheme=scheme, split=first_step != "unsplit")
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [pre_tokenizers.WhitespaceSplit(), marks] if first_step == "spaces" else [marks]
        )
        tokenizer.decoder = decoders.Metaspace(prepend_scheme=scheme)
        tokenizer.add_tokens([AddedToken(**settings) for settings in ADDED_TOKENS])
        all_shapes[f"{scheme}-{first_step}"] = tokenizer
    return all_shapes


def sentencepiece_bpe():
    """Returns the bytes of a tokenizer.model that is trained with Llama 2's settings."""
    from sentencepiece import SentencePieceTrainer

    model = io.BytesIO()
    SentencePieceTrainer.train(
        sentence_iterator=iter(training_text()),
        model_writer=model,
        model_type="bpe",
        vocab_size=1000,
        byte_fallback=True,
        split_digits=True,
        character_coverage=0.99,
        normalization_rule_name="identity",
        remove_extra_whitespaces=False,
        allow_whitespace_only_pieces=True,
        user_defined_symbols=["[L]"],
        num_threads=1,
        minloglevel=2,
    )
    return model.getvalue()
