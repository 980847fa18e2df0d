import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from engine.tables.columns import column

KINDS = {
    pa.bool_(): st.booleans(),
    pa.int64(): st.integers(-(2**63), 2**63 - 1),
    pa.float64(): st.floats() | st.integers(-1000, 1000),
    pa.string(): st.text() | st.just("2020-01-01"),
    pa.list_(pa.float64()): st.lists(st.floats()),
    pa.struct([]): st.just({}),
}


@pytest.mark.slow
@pytest.mark.parametrize("kind", KINDS, ids=str)
@given(data=st.data())
def test_a_column_is_arrows_own_to_the_last_digit(kind, data):
    values = data.draw(st.lists(st.none() | KINDS[kind]))
    for told in (kind, None):
        ours, theirs = column(values, told), pa.array(values, told)
        ours.validate(full=True)
        assert (ours.type, repr(ours.to_pylist())) == (theirs.type, repr(theirs.to_pylist()))


def test_a_column_may_be_longer_than_the_readers_block():
    values = [n / 7 for n in range(200_000)]
    assert column(values).to_pylist() == values
