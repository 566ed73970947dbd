import pytest

from tools.lower_bounds import pin_to_lower_bound


@pytest.mark.parametrize(
    ("requirement", "expected"),
    [
        ("scikit-learn>=1.6", "scikit-learn==1.6"),
        ("keras>=3.16,<3.17", "keras==3.16"),
        ("openqasm3[parser]>=1.0", "openqasm3[parser]==1.0"),
    ],
)
def test_requirement_is_pinned_to_its_lower_bound(requirement, expected):
    assert pin_to_lower_bound(requirement) == expected


@pytest.mark.parametrize("requirement", ["requests", "keras<4"])
def test_requirement_without_lower_bound_raises(requirement):
    with pytest.raises(ValueError, match=f"Received: requirement='{requirement}'"):
        pin_to_lower_bound(requirement)
