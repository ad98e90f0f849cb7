import os
import random
import subprocess
import sys
import unicodedata

import numpy as np
import pyarrow as pa
import pytest

from llpfast.text import TextFeatures, tokenize
from llpfast.text.posts import read_posts
from llpfast.text.tokens import read_tokens
from tests.text.twin import twin_tokens

FAMILY = "👨\u200d👩\u200d👧"
SCOTLAND = "🏴\U000e0067\U000e0062\U000e0073\U000e0063\U000e0074\U000e007f"


def tokenize_all(texts):
    return read_tokens(read_posts(texts)).to_arrow().to_pylist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("", ""),
        ("Hello, WORLD! I rate it 7/10", "hello world i rate it 7 10"),
        ("Don't, don’t; Obama's l'amour 'tis o'there", "don't don't obama s l amour tis o there"),
        ("#MAGA#Vote_2024 @Ana_B: C# # @", "#maga #vote_2024 @ana_b c"),
        ("ana@example.com", "ana example com"),
        ("(HTTPS://WWW.Example.org/a?b=c#d) www.bbc.co.uk. Next", "http://example.org http://bbc.co.uk next"),
        ("http://t.co/abc😀 http:// httpd", "http://t.co 😀 http httpd"),
        (f"ok👍🏽👍{FAMILY}{SCOTLAND}", f"ok 👍🏽 👍 {FAMILY} {SCOTLAND}"),
        ("🇺🇸🇲🇽 ❤\ufe0f❤ ‼\ufe0f top1\ufe0f\u20e3#\u20e3", "🇺🇸 🇲🇽 ❤ ❤ ‼ top 1\u20e3 #\u20e3"),
        ("¿Qué AÑO? an\u0303o ano #Elección", "qué año año ano #elección"),
        ("STRASSE Straße İstanbul ΟΔΟΣ οδος Москва", "strasse strasse istanbul οδοσ οδοσ москва"),
        ("हिन्दी भाषा। مَرحبا بكم 한국어 문장", "हिन्दी भाषा مَرحبا بكم 한국어 문장"),
        ("東京でiPhone。#東京 @ana你好 ｶﾞ", "東 京 で iphone #東京 @ana 你 好 ガ"),
        ("สวัสดี", "ส วั ส ดี"),
        ("ＦＵＬＬ ＃ｔａｇ 𝐁𝐨𝐥𝐝 ﬁne", "full #tag bold fine"),
        ("soft\xadhyphen zero\u200bwidth a\0b\xa0c", "softhyphen zero width a b c"),
        ("cut\ud83d off", "cut off"),
        ("a" * 1000 + " b", "a" * 256 + " b"),
    ],
)
def test_examples(text, expected):
    assert tokenize(text) == expected.split()


PIECES = [
    *"aZ09_tT   ..,-/:?#@'’*\"<\n\0＠＃éÉñİßǅΣ½²東でｶก\u0e33한\u1112\u1161ह\u093f\u0301\u0308\xad\u200d\ufe0f\u20e3",
    *"👍🏽❤🇺🇸™\U000e0067\ud83d\U0010ffff",
    *["http://", "HTTPS://", "www.", "http", "don", "the ", "Some words, here ", "x" * 11, "Y" * 61, "é" * 127],
]


@pytest.mark.parametrize("seed", range(3))
def test_fuzz_against_the_twin(seed):
    rng = random.Random(seed)
    texts = []
    for _ in range(3000):
        pieces = [*rng.sample(PIECES, rng.randrange(1, 25)), chr(rng.randrange(0x20000))]
        texts.append("".join(rng.choices(pieces, k=rng.randrange(40))))
    for text, tokens in zip(texts, tokenize_all(texts), strict=True):
        assert tokens == twin_tokens(text), text


def test_words_of_every_length_at_every_offset():
    texts = [
        " " * offset + "aB" * (size // 2) + "c" * (size % 2) + end
        for offset in range(70)
        for size in (*range(1, 19), 63, 64, 65)
        for end in ("", " z", "é", "'t")
    ]
    assert tokenize_all(texts) == [text.lower().split() for text in texts]


def test_composed_and_decomposed_text_agree():
    composed = [c for c in map(chr, range(0x30000)) if not unicodedata.is_normalized("NFD", c)]
    texts = [f"a{c}b {c} #{c}" for c in composed if c != "↮"]  # an emoji, struck through
    assert tokenize_all(texts) == tokenize_all([unicodedata.normalize("NFD", text) for text in texts])


def test_no_character_puts_a_space_in_a_term():
    changed = [c for c in map(chr, range(0x20000)) if not unicodedata.is_normalized("NFKC", c)]
    frame = pa.table({"text": [f"a{c} {c}" for c in changed], "follows": changed})
    terms = TextFeatures((1, 1), 1, follows_column="follows").fit(frame).terms_
    assert [term for term in terms if term.split() != [term]] == []


def test_bytes_that_are_not_utf8_separate_words():
    """Arrow does not check the text of the columns it is given."""
    rng = np.random.default_rng(0)
    alphabet = np.frombuffer(b"a #\x80\x9f\xa0\xbf\xc0\xc3\xe0\xe2\xed\xef\xf0\xf4\xf8\xff\x90", np.uint8)
    posts = [rng.choice(alphabet, rng.integers(12)).tobytes() for _ in range(5000)]
    column = pa.array(posts, pa.binary()).view(pa.string())
    assert tokenize_all(column) == [twin_tokens(post.decode(errors="replace")) for post in posts]


def test_tokenize_takes_one_text():
    with pytest.raises(TypeError, match="one str"):
        tokenize(["a", "b"])


OUT_OF_MEMORY = """
import os, resource
from llpfast.text import TextFeatures
rows = [" ".join(map(str, range(start, start + 1000))) for start in range(0, 1_000_000, 1000)]
features = TextFeatures(min_df=1, n_threads=1).fit(rows[:1])
in_use = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
for spare in (2, 10, 30):
    resource.setrlimit(resource.RLIMIT_AS, (in_use + spare * 2**20, resource.RLIM_INFINITY))
    try:
        features.transform(rows)
    except MemoryError:
        os.write(1, b"refused ")
"""


@pytest.mark.skipif(sys.platform != "linux" or "LD_PRELOAD" in os.environ, reason="needs a cap on address space")
def test_running_out_of_memory_raises():
    result = subprocess.run([sys.executable, "-c", OUT_OF_MEMORY], capture_output=True, text=True, timeout=120)
    assert result.stdout.split() == ["refused"] * 3, result.stderr
