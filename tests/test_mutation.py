"""A seeded run of the front end's fuzzer."""

from mutation import campaign


def test_damaged_programs_compile_or_get_a_diagnostic():
    counts = campaign(range(1500))
    assert not counts["fault"], "each is printed above"
    assert counts["compiled"] > 50
    assert len(counts) > 30, "the damage should reach every part of the front end"
