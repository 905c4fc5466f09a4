import pytest
import torch

from elsewise.nets.freezing import exact_arithmetic, private_state


def settings():
    cudnn = torch.backends.cudnn
    return torch.get_float32_matmul_precision(), cudnn.allow_tf32, cudnn.benchmark, cudnn.deterministic


@pytest.mark.parametrize("precision", ["medium", "high", "highest"])
def test_a_gpus_settings_stay_readable_and_come_back(precision):
    torch.set_float32_matmul_precision(precision)
    try:
        before = settings()
        with exact_arithmetic(torch.device("cuda")):
            assert settings() == ("highest", False, False, True)
        assert settings() == before
    finally:
        torch.set_float32_matmul_precision("highest")


def test_the_callers_default_device_is_set_aside():
    with torch.device("meta"):
        with private_state():
            assert torch.zeros(1).device.type == "cpu"
        assert torch.zeros(1).is_meta
