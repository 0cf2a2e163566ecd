import pytest
from hypothesis import given
from hypothesis import strategies as st

from rocmpack.messages import DamagedError
from rocmpack.system.relations import Relation
from rocmpack.upstream.indexes.requirement import Rich, parse_rich

OPERATORS = ["and", "or", "if", "unless", "with", "without"]
names = st.sampled_from(["a", "perl(A::B)", "libc.so.6(GLIBC_2.34)(64bit)"])
comparisons = st.sampled_from(["<", ">=", "="])
versions = st.sampled_from(["1", "2:1.0~rc-3"])
capabilities = names.map(Relation) | st.builds(Relation, names, comparisons, versions, st.just(""))
requirements = st.recursive(
    capabilities,
    lambda inner: st.builds(Rich, st.sampled_from(OPERATORS), st.tuples(inner, inner)),
    max_leaves=8,
)


def spelled(need):
    if isinstance(need, Relation):
        return str(need)
    return "( " + f" {need.operator} ".join(map(spelled, need.operands)) + " )"


def words_of(need):
    return [word for word in spelled(need).split() if word not in ("(", ")")]


@given(requirements)
def test_dependency_expression_round_trips(need):
    assert parse_rich(f"({spelled(need)})") == need


@given(requirements, st.data())
def test_expression_with_a_word_missing_is_refused_or_loses_no_other(need, data):
    words = f"( {spelled(need)} )".split()
    del words[data.draw(st.integers(0, len(words) - 1))]
    try:
        parsed = parse_rich(" ".join(words))
    except DamagedError as error:
        assert "malformed" in error.message
    else:
        assert words_of(parsed) == [word for word in words if word not in ("(", ")")]


@pytest.mark.parametrize(
    "text", ["(a b)", "(a or)", "(a or b and c)", "(a else b)", "(a >= )", "(a) b", "(a"]
)
def test_malformed_expression_is_refused(text):
    with pytest.raises(DamagedError, match="malformed"):
        parse_rich(text)
