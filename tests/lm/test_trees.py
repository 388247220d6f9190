"""Gold trees, the builders, the scores and the pictures: everything that needs no network."""

import gzip
from xml.etree import ElementTree

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from textblend.errors import DataError
from textblend.lm.treebank import GoldTree, Phrase, read_trees, score_trees, sentence_f1
from textblend.lm.trees import BUILDERS, baselines, bracketed, draw, neutral_tree, published_tree

SVG = "{http://www.w3.org/2000/svg}"
quick = settings(derandomize=True, max_examples=40, deadline=None, database=None)
heights = st.lists(st.integers(0, 5), min_size=1, max_size=12)

MRG = """\
*x*  A notice (with a bracket  *x*

( (S
    (NP-SBJ-1 (DT The) (NN cat) )
    (, ,)
    (VP (VBD paid)
      (NP=2 ($ $) (CD 5) (-NONE- *U*) )
      (PP (IN for) (NP (NP (DT a) (NN mat)))))
    (. .) ))
(X (: --))(INTJ (UH Oh))
"""


def read(tmp_path, text):
    (tmp_path / "gold.mrg").write_text(text, encoding="utf-8")
    return read_trees(str(tmp_path / "gold.mrg"))


def gold(n_words, *phrases):
    return GoldTree(("w",) * n_words, frozenset(Phrase(*phrase) for phrase in phrases))


def test_gold_trees_lose_punctuation_null_elements_and_function_tags(tmp_path):
    cat, oh = read(tmp_path, MRG)
    assert cat.words == ("The", "cat", "paid", "5", "for", "a", "mat")
    phrases = {("", 0, 7), ("S", 0, 7), ("NP", 0, 2), ("VP", 2, 7), ("PP", 4, 7), ("NP", 5, 7)}
    assert cat.phrases == phrases
    assert oh == GoldTree(("Oh",), frozenset())


def test_layout_and_compression_make_no_difference(tmp_path):
    one_line = " ".join(MRG.split("\n", 1)[1].split())
    (tmp_path / "gold.gz").write_bytes(gzip.compress(one_line.encode("utf-16")))
    assert read_trees(str(tmp_path / "gold.gz"), "utf-16") == read(tmp_path, MRG)


@pytest.mark.parametrize(
    ("bad", "message"),
    [
        ("(S (A a)\n(S (A a))", "line 2: the tree that starts here is never closed"),
        ("(S (A a)))", r"line 2: '\)' is outside any tree"),
        ("\nplain text", "line 3: 'plain' is outside any tree"),
        ("(NP the cat)", "line 2: the word 'cat' has no tag"),
        ("((the cat) sat)", "line 2: the word 'sat' has no tag"),
        ("(VP sat (A a))", "line 2: a bracket holds both"),
        ("(S () (A a))", "line 2: a bracket needs a tag and a word"),
    ],
)
def test_a_bad_tree_is_refused_with_its_line(tmp_path, bad, message):
    with pytest.raises(DataError, match=message):
        read(tmp_path, f"(S (A a))\n{bad}\n")


@pytest.mark.parametrize("text", ["", "(S (. .))"])
def test_a_file_needs_words(tmp_path, text):
    with pytest.raises(DataError, match="no tree with words"):
        read(tmp_path, text)


def test_depth_is_no_trouble(tmp_path):
    n = 1500
    (deep,) = read(tmp_path, "(S (A a) " * n + ")" * n)
    for build in BUILDERS.values():
        tree = build(range(n, 0, -1))
        assert sentence_f1(tree, deep) == 1
    assert bracketed(deep.words, tree) == "(a " * (n - 1) + "a" + ")" * (n - 1)
    assert draw([deep.words], [tree]).count("<path") == n - 1


def test_the_builders_differ_on_the_word_after_a_cut():
    distances = [1, 2, 9, 3, 4]
    assert bracketed("abcde", published_tree(distances)) == "((a b) (c (d e)))"
    assert bracketed("abcde", neutral_tree(distances)) == "((a b) ((c d) e))"


def nested(items, builder):
    """The builders as they are defined, on pairs of a word and its distance."""
    if len(items) == 1:
        return items[0][0]
    k = max(range(builder == "neutral", len(items)), key=lambda i: items[i][1])
    if builder == "neutral":
        return f"({nested(items[:k], builder)} {nested(items[k:], builder)})"
    right = f"({items[k][0]} {nested(items[k + 1 :], builder)})" if items[k + 1 :] else items[k][0]
    return f"({nested(items[:k], builder)} {right})" if k else right


@quick
@given(heights, st.sampled_from(list(BUILDERS)))
def test_a_builder_follows_its_recursive_definition(distances, builder):
    words, tree = [f"w{i}" for i in range(len(distances))], BUILDERS[builder](distances)
    expected = nested(list(zip(words, distances, strict=True)), builder)
    assert bracketed(words, tree) == (expected if words[1:] else "(w0)")
    assert len(tree) == len(words) - 1


def test_baselines():
    trees = baselines([4] * 600)
    assert bracketed("abcd", trees["right-branching"][0]) == "(a (b (c d)))"
    assert bracketed("abcd", trees["left-branching"][0]) == "(((a b) c) d)"
    assert len(set(trees["random"])) == 5
    balanced = {(0, 4), (0, 2), (2, 4)}  # one of the three first cuts
    assert trees["random"].count(balanced) == pytest.approx(200, abs=40)
    assert baselines([4] * 600) == trees


@pytest.mark.parametrize(
    ("wanted", "f1"),
    [
        (gold(5, ("S", 0, 5), ("NP", 0, 2), ("VP", 2, 5), ("X", 2, 5)), 0.4),  # P 1/3, R 1/2
        (gold(5, ("S", 0, 5)), 0),
        (gold(2, ("S", 0, 2)), 1),
        (gold(1), 1),
    ],
)
def test_f1_of_a_right_branching_tree(wanted, f1):
    (tree,) = baselines([len(wanted.words)])["right-branching"]
    assert sentence_f1(tree, wanted) == pytest.approx(f1)


def test_f1_is_averaged_over_sentences_and_recall_over_phrases():
    short = gold(10, ("NP", 0, 10), ("NP", 8, 10))
    long = gold(11, ("NP", 0, 2), ("NP", 2, 4), ("PP", 8, 11), ("", 4, 6))
    trees = baselines([10, 11])["right-branching"]
    scores = score_trees(trees, [short, long])
    assert scores.short_f1 == pytest.approx(2 / 9)
    assert scores.f1 == pytest.approx((2 / 9 + 2 / 13) / 2)
    assert scores.recall == {"NP": 1 / 3, "PP": 1}
    assert score_trees(trees[1:], [long]).short_f1 is None


def test_brackets_and_controls_in_words_are_spelt_out():
    assert bracketed([":)", "f(\x1b"], frozenset({(0, 2)})) == "(:-RRB- f-LRB-\\u001b)"


def test_branches_join_the_words_that_they_span():
    words = ["<b>", "&amp;", "(猫)"]
    svg = ElementTree.fromstring(draw([words], [frozenset({(1, 3), (0, 3)})]))
    texts = list(svg.iter(f"{SVG}text"))
    assert [text.text for text in texts] == words
    a, b, c = (int(text.get("x")) for text in texts)
    low, high = (
        list(map(int, path.get("d").translate(str.maketrans("MVH", "   ")).split()))
        for path in svg.iter(f"{SVG}path")
    )
    floor, middle, top = low[1], low[2], high[2]
    assert low == [b, floor, middle, c, floor]
    assert high == [a, floor, top, (b + c) // 2, middle]
    assert 0 < top < middle < floor < int(texts[0].get("y"))


awkward = st.text("a<&\"'(\0\x1b\x85\ud800\ufffe\u0301猫", min_size=1, max_size=4)


@quick
@given(st.lists(st.lists(awkward, min_size=1, max_size=4), min_size=1, max_size=3))
def test_any_words_make_a_picture_that_holds_them_in_order(sentences):
    picture = draw(sentences, baselines(list(map(len, sentences)))["random"])
    svg = ElementTree.fromstring(picture.encode())
    places = [(int(text.get("y")), int(text.get("x"))) for text in svg.iter(f"{SVG}text")]
    assert places == sorted(set(places))
    assert len(places) == sum(map(len, sentences))
    assert all(y < int(svg.get("height")) and x < int(svg.get("width")) for y, x in places)
