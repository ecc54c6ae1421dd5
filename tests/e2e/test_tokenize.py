"""`troupe tokenize` gives the ids that `transformers` gives."""

import random
import unicodedata
from itertools import groupby

import pytest
from tiny_tokenizers import FAMILIES, save_tokenizer
from transformers import AutoTokenizer, PreTrainedTokenizerFast

REPEATED = "aA \n7😀"
TEXTS = [
    "",
    " ",
    "Why is the sky blue? It's Rayleigh's doing, THEY'RE told, and we'Ve 1234567 proofs.",
    " Größere Übungen, l'été à Besançon, İstanbul'da, Tiếng Việt có dấu, ǅungla'ſ",
    "Небо синее. Ο ΟΥΡΑΝΟΣ είναι γαλανός. Երկինքը կապույտ է։ ცა ლურჯია",
    "השמיים כחולים. السَّمَاءُ زرقاء ١٢٣٤ آسمان آبی‌رنگ است",
    "आकाश नीला है। १२३ வானம் நீலமானது ท้องฟ้าเป็นสีฟ้า ሰማዩ ሰማያዊ ነው",
    "天空为什么是蓝色的？空はなぜ青いの、ｶﾀｶﾅ。하늘은 파랗다 𠮷",
    "😀😀 👩\u200d👩\u200d👧 👍🏽 🇳🇿 ❤\ufe0f 1\ufe0f\u20e3 ½ x² Ⅷ ﬁ \ufffd \U0010ffff",
    "e\u0301 q\u0307\u0323 \u1112\u1161\u11ab \u212b \u0301alone",
    "def f(x):\n\tif x >= 0x1F:  # note\r\n        return {'a': [1,  22,   333]}\n\n\n",
    "#include <map>\nauto camelCaseHTTPName = p->q[i++]; // https://example.org/a//b?c=%20\n",
    "  two  spaces\t\ttabs \n \n\r\r\x0b\x0c\x1c\x85\xa0\u180e\u2003\u2028\u3000\ufeff end   ",
    "\0nul \x04\x7f ▁mark ▁▁ Ġ <0x41>",
    "<|im_start|>user\nHi<|im_end|>\n<|im_start|>assistant\n<|im_ <|endoftext|>",
    "<s>[INST] Hi [/INST]</s><s> again </s> <unk><pad> <late>  x",
    "a \n<left> b <right>\t c solo solos (solo) _solo Zoë Zoe\u0308",
]


def shuffled_texts():
    """Short cuts of the texts above, thrown together so that unlike things meet."""
    generator = random.Random(1)
    whole = "".join(TEXTS)
    for _ in range(8):
        starts = (generator.randrange(len(whole)) for _ in range(500))
        yield "".join(whole[start : start + generator.randint(1, 9)] for start in starts)


@pytest.fixture(scope="module", params=["smollm", *FAMILIES])
def folder(request, tmp_path_factory):
    if request.param == "smollm":
        return request.getfixturevalue("smollm")
    path = tmp_path_factory.mktemp(request.param)
    save_tokenizer(request.param, [*TEXTS, *(c * 64 for c in REPEATED)], path)
    return path


@pytest.fixture(scope="module")
def reference(folder):
    """The class that runs tokenizer.json as it is written."""
    return PreTrainedTokenizerFast.from_pretrained(folder)


def tokenize(troupe, folder, text):
    return troupe.json("tokenize", folder, "-", stdin=text.encode())["tokens"]


def test_ids_are_identical(troupe, folder, reference):
    for text in [*TEXTS, *shuffled_texts(), *(c * 5001 for c in REPEATED)]:
        assert tokenize(troupe, folder, text) == reference.encode(text), ascii(text)


def test_a_megabyte_of_one_character(troupe, folder, reference):
    """In quadratic time this would not finish."""
    text = "".join(c * (2**20 // len(c.encode())) for c in REPEATED)
    decoded = reference.decode(tokenize(troupe, folder, text), skip_special_tokens=True)
    survived = decoded == text
    assert survived  # Asserting the comparison would have pytest diff megabytes.


def test_auto_tokenizer_differs_only_by_its_missing_digits_step(troupe, smollm):
    """AutoTokenizer puts GPT-2's pre-tokenizer in place of the one that SmolLM2 ships."""
    auto = AutoTokenizer.from_pretrained(smollm)
    for text in TEXTS:
        parts = [
            "".join(run) for _, run in groupby(text, lambda c: unicodedata.category(c)[0] == "N")
        ]
        assert tokenize(troupe, smollm, text) == [i for part in parts for i in auto.encode(part)]


def test_invalid_utf8_is_refused_with_its_offset(troupe, smollm):
    result = troupe("tokenize", smollm, "-", stdin=b"caf\xe9 noir", check=False)
    assert result.returncode == 1
    assert b"not valid UTF-8 at byte 3" in result.stderr
