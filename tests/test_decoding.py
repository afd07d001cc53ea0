from itertools import permutations

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from tiny import read_json, read_lines, write_lines

import chid
from chid.choices import DECODERS
from chid.data.ragged import Ragged
from chid.decoding.calibration import fit_temperature
from chid.decoding.decoders import Decoding
from chid.decoding.marginals import marginals, softmax


def rows_of(table, group=0):
    candidates = [f"成语{n}" for n in range(len(table[0]))]
    return [
        {
            "id": f"#idiom{group}{n:02}#",
            "group": group,
            "candidates": candidates,
            "scores": list(row),
        }
        for n, row in enumerate(np.asarray(table).tolist())
    ]


def decoding_of(tmp_path, table):
    return Decoding(chid.read_scores(write_lines(tmp_path / "scores.jsonl", rows_of(table))))


@st.composite
def tables(draw):
    candidates = draw(st.integers(1, 6))
    shape = draw(st.integers(1, candidates)), candidates
    scale = draw(st.sampled_from([0.1, 1, 5, 1000]))
    return scale * np.random.default_rng(draw(st.integers(0, 999))).normal(size=shape)


@given(tables())
def test_decoders_against_brute_force(tmp_path, table):
    blanks = np.arange(len(table))
    assignments = np.array(list(permutations(range(table.shape[1]), len(table))))
    totals = table[blanks, assignments].sum(1)
    exact = np.zeros_like(table)
    for assignment, chance in zip(assignments, softmax(totals), strict=True):
        exact[blanks, assignment] += chance
    greedy = {}
    for _, blank, candidate in sorted((-score, *at) for at, score in np.ndenumerate(table)):
        if blank not in greedy and candidate not in greedy.values():
            greedy[blank] = candidate

    decoding = decoding_of(tmp_path, table)
    answers = {name: decoding.answers(name) for name in DECODERS}
    assert decoding.probabilities().padded(0) == pytest.approx(exact, abs=1e-9)
    assert (answers["argmax"] == table.argmax(1)).all()
    assert answers["greedy"].tolist() == [greedy[blank] for blank in blanks]
    assert (answers["joint"] == assignments[totals.argmax()]).all()
    assert (answers["marginal"] == exact.argmax(1)).all()
    assert len(set(answers["expected"])) == len(table)
    best = exact[blanks, assignments].sum(1).max()
    assert exact[blanks, answers["expected"]].sum() == pytest.approx(best)


def test_a_full_group_uses_each_idiom_once():
    chances = marginals(np.random.default_rng(0).normal(0, 3, (300, 10, 10)))
    assert np.allclose(chances.sum(1), 1)
    assert np.allclose(chances.sum(2), 1)


@pytest.mark.parametrize("decoder", DECODERS)
def test_order_never_matters_even_with_ties(tmp_path, decoder):
    random = np.random.default_rng(0)
    rows = [row for g in range(30) for row in rows_of(random.integers(0, 2, (1 + g % 5, 5)), g)]
    shuffled = [rows[n] for n in random.permutation(len(rows))]
    first, second = (
        chid.decode(write_lines(tmp_path / "s.jsonl", order), decoder=decoder)
        for order in (rows, shuffled)
    )
    assert first == second
    assert list(second) == [row["id"] for row in shuffled]


def test_every_blank_is_answered_where_the_rule_or_the_sum_fails(cli, tmp_path):
    large = np.random.default_rng(0).normal(size=(25, 40))
    rows = rows_of([[0, 1], [2, 0], [0, 3]], 1) + rows_of(large, 2)
    code, _, err = cli("decode", write_lines(tmp_path / "s.jsonl", rows), "--out", "p.json")
    answers = list(read_json("p.json").values())
    assert code == 0
    assert answers == [1, 0, 1, *decoding_of(tmp_path, large).answers("joint")]
    assert "more blanks than candidates" in err
    assert "too large for the exact sum" in err


def test_an_ensemble_matches_blanks_by_id(tmp_path):
    first = write_lines(tmp_path / "a.jsonl", rows_of([[3, 2, 0], [0, 0, 1]]))
    renamed = [row | {"group": "x"} for row in rows_of([[0, 2, 0], [0, 0, 1]])]
    second = write_lines(tmp_path / "b.jsonl", renamed[::-1])
    assert list(chid.decode([first, second]).values()) == [1, 2]
    for change, message in (
        ({"group": None}, "group their blanks differently"),
        ({"candidates": list("甲乙丙")}, "different candidates"),
    ):
        write_lines(second, [row | change for row in renamed])
        with pytest.raises(chid.ChidError, match=message):
            chid.decode([first, second])


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"scores": [1]}, "1 scores for 2 candidates"),
        ({"scores": [1, float("nan")]}, "not a finite number"),
        ({"scores": [1, "2"]}, "list of numbers"),
        ({"id": "#idiom000#"}, "repeated"),
        ({"candidates": ["甲", "乙"]}, "candidates differ"),
    ],
)
def test_bad_scores(tmp_path, change, message):
    first, second = rows_of([[0, 1], [1, 0]])
    with pytest.raises(chid.ChidError, match=f"s.jsonl, line 2: .*{message}"):
        chid.read_scores(write_lines(tmp_path / "s.jsonl", [first, second | change]))


def test_predictions_take_the_layouts_form(tmp_path):
    row = {"id": 3000, "group": None, "candidates": ["甲", "乙"], "scores": [0, 1]}
    scores = write_lines(tmp_path / "s.jsonl", [row])
    chid.decode(scores, "p.json")
    chid.decode(scores, "p.csv")
    assert read_lines("p.json") == [{"id": 3000, "answer": 1}]
    assert (tmp_path / "p.csv").read_text() == "3000,1\n"
    with pytest.raises(chid.ChidError, match="spreadsheet"):
        chid.decode(write_lines(scores, [row | {"id": "=1+1"}]), "p.csv")
    with pytest.raises(chid.ChidError, match="also uses that file"):
        chid.decode(scores, scores)


def test_the_temperature_is_recovered():
    random = np.random.default_rng(0)
    true = random.normal(0, 2, (5000, 7))
    answers = (true + random.gumbel(size=true.shape)).argmax(1)
    assert fit_temperature(Ragged.of(3 * true, float), answers) == pytest.approx(3, rel=0.05)
