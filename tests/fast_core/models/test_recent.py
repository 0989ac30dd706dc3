from fast_core.models.recent import Recent


def test_only_what_is_missing_is_computed_and_the_longest_unused_is_forgotten():
    recent = Recent(size=2)
    computed = []

    def upper(keys):
        def compute(indices):
            computed.extend(keys[index] for index in indices)
            return [keys[index].upper() for index in indices]

        return "".join(recent.values(keys, compute))

    assert [upper(keys) for keys in ("aba", "a", "c", "ab", "wxyz")] == [
        "ABA",
        "A",
        "C",
        "AB",
        "WXYZ",
    ]
    assert "".join(computed) == "abcbwxyz"
