"""The test_pinned_* files list what every later release must keep.

Add to their lists with each new feature. Never change or remove what they have.
"""


def assert_pinned(actual, pinned):
    broken = [x for x in pinned if x not in actual]
    new = [x for x in actual if x not in pinned]
    assert not broken, f"users rely on {broken}, so restore that; there is now {new}"
    assert not new, f"{new} is new; if it is to be supported for ever, list it in this test"
