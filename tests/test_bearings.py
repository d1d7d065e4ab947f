import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import astuple

from rotorwatch.bearings import CATALOGUE, build_fixed_axis_gear, build_planetary_gear, parse_bearing
from rotorwatch.errors import BadInput

CWRU_6205_ORDERS = (3.5848, 5.4152, 4.7135 / 2, 0.39828, 1)  # as published


@pytest.mark.parametrize(
    "text",
    [
        "6205",
        "6205-2RS",
        "SKF 6205 ZZ",
        " skf6205-2z/c3 ",
        "6205-2RS JEM SKF",
        "balls=9 ball=7.94 pitch=39.04 angle=0",
        "BPFO = 3.5848, BPFI = 5.4152, BSF = 2.3568, FTF = 0.3983",
        "bpfo=3,5848; bpfi=5,4152",
    ],
)
def test_every_notation_of_a_6205_gives_its_published_orders(text):
    assert astuple(parse_bearing(text)) == pytest.approx(CWRU_6205_ORDERS, rel=2e-4)


def test_contact_angle_gives_the_orders_published_for_the_ims_rig():
    assert astuple(parse_bearing("Rexnord ZA-2115")) == pytest.approx((7.092, 8.908, 4.198, 0.4433, 1), rel=2e-4)


@pytest.mark.parametrize("name", [name for name in CATALOGUE if name.startswith("6")])
def test_deep_groove_catalogue_entry_is_kinematically_consistent(name):
    bearing = parse_bearing(name)
    ball_count = bearing.bpfo + bearing.bpfi
    assert ball_count == pytest.approx(round(ball_count))
    assert bearing.bsf == pytest.approx(parse_bearing(f"bpfo={bearing.bpfo} bpfi={bearing.bpfi}").bsf, rel=2e-3)


def test_shaft_ratio_scales_all_bearing_orders():
    assert parse_bearing("6205 shaft=0.25") == parse_bearing("6205", 0.25)
    assert astuple(parse_bearing("6205", 0.25)) == pytest.approx([order / 4 for order in CWRU_6205_ORDERS], rel=2e-4)


@pytest.mark.parametrize(
    ("text", "expected_message"),
    [
        ("9999", "not in the catalogue"),
        ("62205", "not in the catalogue"),
        ("NU 6205", "not in the catalogue"),
        ("6205/6203", "not in the catalogue"),
        ("", "not in the catalogue"),
        ("bpfo=5.42 bpfi=3.58", "swapped"),
        ("bpfo=107 bpfi=162 bsf=70.6 ftf=11.9", "Divide Hz"),
        ("bpfo=3.58 bpfi=5.42 bsf=4.71 ftf=0.4", "try bsf=2.355"),
        ("bpfo=1e-168 bpfi=1", "orders must be from"),
        ("bpfo=4 bpfi=4 bsf=1e300", "orders must be from"),
        ("bpfo=nan bpfi=5.42", "bpfo must be"),
        ("bpfo=3.58 bpfi=5.42 bfs=2.36", "cannot be derived"),
        ("6205 bpfo=3.58 bpfi=5.42", "cannot parse '6205'"),
        ("balls=9 ball=7.94 pitch=1.537", "do not fit"),
        ("balls=9.5 ball=7.94 pitch=39", "balls=9.5"),
        ("6205 shaft=0", "shaft must be"),
    ],
)
def test_invalid_bearing_is_rejected_with_the_cause(text, expected_message):
    with pytest.raises(BadInput, match=expected_message):
        parse_bearing(text)


@given(
    st.dictionaries(st.sampled_from(["bpfo", "bpfi", "bsf", "ftf", "shaft"]), st.floats(0, 9) | st.floats(), min_size=2)
)
def test_arbitrary_orders_are_rejected_or_give_positive_finite_orders(values):
    try:
        bearing = parse_bearing(" ".join(f"{key}={value}" for key, value in values.items()))
    except BadInput:
        return
    assert all(1e-9 < order < 1e9 for order in astuple(bearing))


def test_gear_pair_has_one_impact_per_revolution_of_each_shaft():
    assert astuple(build_fixed_axis_gear(20, 80, shaft=0.5)) == (10, (0.5, 0.125))


def test_planetary_stage_orders_follow_its_kinematics():
    gear = build_planetary_gear(
        sun=20, planet=40, ring=100, planets=3
    )  # the carrier rotates at a sixth of the sun's speed
    assert (gear.mesh, *gear.impacts) == pytest.approx((100 / 6, 2.5, 100 / 6 / 40, 0.5))
    with pytest.raises(BadInput, match="does not fit"):
        build_planetary_gear(sun=20, planet=100, ring=40, planets=3)
