import subprocess
import sys

import pytest

from keepsight import BadOptionError
from keepsight_trackers import TRACKERS, configure, create


def test_text_and_values_give_the_same_configuration():
    as_text = configure("eco-hc", {"recover": "False", "samples": "20", "learning_rate": "1e-2"})
    assert {as_text} == {configure("eco-hc", {"recover": False, "samples": 20, "learning_rate": 0.01})}


@pytest.mark.parametrize(
    ("tracker", "options", "message"),
    [
        ("csrt", {}, "no tracker 'csrt'; choose from .*eco-hc"),
        ("eco-hc", {"speed": 1}, "no option 'speed'; it has recover"),
        ("eco-hc", {"samples": 0}, "samples must be a whole number from 2 to 240; got 0"),
        ("eco-hc", {"learning_rate": "nan"}, "learning_rate must be a number"),
        ("eco-hc", {"scale": "big"}, "filter or search or fixed; got 'big'"),
        ("eco-hc", {"recover": "maybe"}, "true or false"),
        ("eco", {"weights": "/etc/hostname"}, "no option 'weights'"),
    ],
)
def test_a_refusal_names_the_option_its_range_and_the_value(tracker, options, message):
    with pytest.raises(BadOptionError, match=message):
        configure(tracker, options)


@pytest.mark.parametrize("device", ["toaster", "cuda:99"])
def test_a_device_that_is_not_there_is_refused(device):
    with pytest.raises(BadOptionError, match=device):
        create(device=device)


@pytest.mark.parametrize("tracker", TRACKERS)
def test_the_listed_defaults_are_the_defaults(tracker):
    listed = TRACKERS[tracker].options.describe()
    assert all(option.description for option in listed)
    assert configure(tracker, {option.name: option.default for option in listed}) == configure(tracker)


def test_listing_and_checking_load_neither_torch_nor_grpc():
    code = (
        "import sys, keepsight_trackers as k; k.configure(); assert not {'torch', 'numba', 'grpc'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
