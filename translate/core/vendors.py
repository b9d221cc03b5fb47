"""Who makes an architecture's cards. NVIDIA does, unless its row says otherwise."""

from translate.core.resources import rules


def is_amd(arch: str) -> bool:
    return rules("architectures")[arch].get("vendor") == "amd"


def is_ascend(arch: str) -> bool:
    return rules("architectures")[arch].get("vendor") == "huawei"
