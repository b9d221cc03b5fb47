"""Answers to what host code asked cuTile about the card and the compiler."""

import enum

import torch


def get_compute_capability(device_id: int = 0) -> tuple[int, int]:
    return torch.cuda.get_device_capability(device_id)


def get_sm_arch(device_id: int = 0) -> str:
    major, minor = get_compute_capability(device_id)
    return f"sm_{major}{minor}"


def dev_features_enabled() -> bool:
    return False


class BytecodeVersion(enum.IntEnum):
    V_13_1 = 130100
    V_13_2 = 130200
    V_13_3 = 130300
    V_13_4 = 130400
    V_13_5 = 130500
    V_13_6 = 130600

    def major(self) -> int:
        return self // 10000

    def minor(self) -> int:
        return self // 100 % 100

    def as_string(self) -> str:
        return f"{self.major()}.{self.minor()}"


def max_bytecode_version(temp_dir: str, allow_dev: bool = False) -> BytecodeVersion:
    """The version whose behaviour the translated kernels have."""
    return BytecodeVersion.V_13_5
