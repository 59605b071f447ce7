import pytest

from qnnlint.target import CHIPS, find_chip, make_target


@pytest.mark.parametrize(
    ("name", "number"),
    [(60, 60), ("sm8650", 57), ("QCS6490", 93), ("Snapdragon X Elite", 60), ("8+ Gen 1", 42), ("8-gen-1", 36)],
)
def test_chip_names(name, number):
    assert find_chip(name).number == number


@pytest.mark.parametrize(
    ("name", "number"),
    [
        ("x-plus", 60),
        ("X1E-80-100", 60),
        ("X1P-42-100", 60),
        ("Snapdragon(R) X Elite - X1E80100", 60),
        ("QCM6490", 35),
        ("7+ gen 3", 70),
    ],
)
def test_the_names_on_the_box(name, number):
    assert find_chip(name).number == number


def test_every_part_name_finds_its_own_chip():
    assert [find_chip(chip.part) for chip in CHIPS.values()] == list(CHIPS.values())


@pytest.mark.parametrize(
    ("options", "soc", "assumed"),
    [
        ({}, 60, True),
        ({"soc_model": "93"}, 93, False),
        ({"soc_model": "sm8650"}, 57, False),
        ({"soc_model": "QCS6490"}, 60, True),  # not a name that the runtime knows
        ({"htp_arch": "75"}, 57, False),
        ({"soc_model": "60", "htp_arch": "81"}, 60, False),
    ],
)
def test_options_select_the_chip_as_the_runtime_does(options, soc, assumed):
    target = make_target(ep_options=options)
    assert (target.soc, target.soc_assumed) == (soc, assumed)


def test_backend_comes_from_the_options_unless_given():
    assert make_target(ep_options={"backend_path": "QnnGpu.dll"}).is_gpu
    assert make_target("qnn-htp", ep_options={"backend_type": "gpu"}).is_htp
