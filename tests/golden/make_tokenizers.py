"""Trains a small tokenizer of each kind that Reel reads, and records what `tokenizers` makes of untidy texts.

    python tests/golden/make_tokenizers.py

It needs tokenizers, sentencepiece and protobuf.
"""

import io
import json
import tempfile
from pathlib import Path

import sentencepiece
from sentencepiece.sentencepiece_model_pb2 import ModelProto
from tokenizers import AddedToken, Regex, Tokenizer, decoders, models, normalizers, pre_tokenizers, trainers

TEXTS = [
    "", " ", "The cat's hat, isn't it?  I'LL see   you\tthere\n\nat 10:45 on 2031-07-04.", "  two before, three after   ",
    "line\r\nbreaks\n \n x\u000b\u0085y\u00a0z\u3000w", "naïve café, cafe\u0301, Straße, İstanbul, ﬁne ＡＢ ½ ①",
    "Привет, мир! Ελληνικά κείμενα", "今天天气很好，我们去公园。こんにちは、世界", "안녕하세요 세계", "สวัสดีครับ ที่นี่",
    "नमस्ते दुनिया १२३", "مرحبا بالعالم ٣٤٥ שלום", "👩\u200d👩\u200d👧 🇩🇪 👍🏽!!!", "a<s>b <s> c  <mask>  d[[x]]e [[x]][[x]]y",
    "▁marks▁▁here <0x41> Ġ \u0000\u001b\ufeff\u200b", "aaaaaaaaaaaaaaaaaaaaaaaaa ababababab", "x=f(y)->{z};  // 1,000,000.5e-3",
]
WORDS = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}{1,3}| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"


def precompiled():
    with tempfile.NamedTemporaryFile("w", suffix=".tsv") as rules:
        rules.write("FB01\t66 69\nFF21\t41\n65 301\tE9\nA0\t20\n9\t20\n200B\t\n")
        rules.flush()
        model = io.BytesIO()
        sentencepiece.SentencePieceTrainer.train(sentence_iterator=iter(TEXTS[2:4]), model_writer=model, vocab_size=60,
                                                 hard_vocab_limit=False, normalization_rule_tsv=rules.name, minloglevel=2)
    return normalizers.Precompiled(ModelProto.FromString(model.getvalue()).normalizer_spec.precompiled_charsmap)


def trained(model, normalizer, cutter, decoder, texts, **options):
    tokenizer = Tokenizer(model)
    tokenizer.normalizer, tokenizer.pre_tokenizer, tokenizer.decoder = normalizer, cutter, decoder
    tokenizer.train_from_iterator(texts, trainers.BpeTrainer(vocab_size=380, show_progress=False, **options))
    tokenizer.add_special_tokens(["<s>", AddedToken("<mask>", lstrip=True, rstrip=True)])
    tokenizer.add_tokens([AddedToken("[[x]]", normalized=False), AddedToken("[[x]][[x]]", normalized=False)])
    return json.loads(tokenizer.to_str())


bytes_too = {"initial_alphabet": pre_tokenizers.ByteLevel.alphabet()}
files = {
    "gpt2": trained(models.BPE(), None, pre_tokenizers.Sequence([pre_tokenizers.Digits(True), pre_tokenizers.ByteLevel(False)]),
                    decoders.ByteLevel(), TEXTS, **bytes_too),
    "llama3": trained(models.BPE(ignore_merges=True), normalizers.NFC(), pre_tokenizers.Sequence(
        [pre_tokenizers.Split(Regex(WORDS), "isolated"), pre_tokenizers.ByteLevel(False, use_regex=False)]),
        decoders.ByteLevel(), TEXTS, **bytes_too),
    "parakeet": trained(models.BPE(unk_token="<unk>", fuse_unk=True), normalizers.Sequence(
        [precompiled(), normalizers.Strip(left=False), normalizers.Replace(Regex(" {2,}"), "▁")]),
        pre_tokenizers.Metaspace(), decoders.Metaspace(), TEXTS[:7], special_tokens=["<unk>"]),
    "llama2": trained(models.BPE(unk_token="<unk>", byte_fallback=True),
                      normalizers.Sequence([normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]), None,
                      decoders.Sequence([decoders.Replace("▁", " "), decoders.ByteFallback(), decoders.Fuse(),
                                         decoders.Strip(" ", 1)]),
                      TEXTS[:4], special_tokens=["<unk>", *(f"<0x{byte:02X}>" for byte in range(256))]),
}
files["llama2"]["added_tokens"] = [each for each in files["llama2"]["added_tokens"] if not each["content"].startswith("<0x")]
files["gpt2"]["model"]["merges"] = [" ".join(pair) for pair in files["gpt2"]["model"]["merges"]]

results = {}
for name, file in files.items():
    tokenizer = Tokenizer.from_str(json.dumps(file))
    cases = [{"ids": tokenizer.encode(text).ids} for text in TEXTS]
    tokenizer.encode_special_tokens = True
    for case, text in zip(cases, TEXTS):
        case.update(plain_ids=tokenizer.encode(text).ids, decoded=tokenizer.decode(case["ids"]))
    results[name] = {"file": file, "cases": cases}
Path(__file__).with_name("tokenizers.json").write_text(json.dumps({"texts": TEXTS, "kinds": results}, separators=(",", ":")))
