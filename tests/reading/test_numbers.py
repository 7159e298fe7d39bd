import math

from hypothesis import example, given, settings
from hypothesis import strategies as st

from reweigh.reading.numbers import parse, plain_values


@settings(derandomize=True, max_examples=500, deadline=None)
@given(st.lists(st.sampled_from(["0", "1", "25", "125", ".", ",", "-", "e", "E+"]), max_size=6).map("".join))
@example("1,250")
@example("-1.250")
@example("1,250E-05")
@example("1250,125")
def test_a_plain_number_has_one_reading(text):
    (value,) = plain_values([text])
    assert math.isnan(value) or {parse(text, "."), parse(text, ",")} - {None} == {value}


def test_usual_numbers_are_plain_and_codes_are_not():
    assert plain_values(["12", "-0.125", "2,5", "1.25e-3"]).tolist() == [12, -0.125, 2.5, 0.00125]
    assert all(map(math.isnan, plain_values(["007", "", "inf", "1_0", "1.250"])))
