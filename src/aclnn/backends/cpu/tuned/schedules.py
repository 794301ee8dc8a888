"""From the settings of a tuned pass to its code."""

from collections.abc import Callable

from aclnn.backends.cpu.schedule import Schedule
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.tuned.attention.forms import schedule_attention
from aclnn.backends.cpu.tuned.attention.offer import AttentionSettings
from aclnn.backends.cpu.tuned.convolution.offer import ConvolutionSettings
from aclnn.backends.cpu.tuned.convolution.schedule import schedule_convolution
from aclnn.backends.cpu.tuned.norm_gradient import schedule_norm_gradient
from aclnn.backends.cpu.tuned.offers import NormGradientSettings, TopKSettings
from aclnn.backends.cpu.tuned.top_k import schedule_top_k
from aclnn.ir.kernels import TunedPass

_SCHEDULERS: dict[type, Callable[[TunedPass, Target], Schedule]] = {
    TopKSettings: schedule_top_k,
    NormGradientSettings: schedule_norm_gradient,
    AttentionSettings: schedule_attention,
    ConvolutionSettings: schedule_convolution,
}


def schedule_tuned(tuned: TunedPass, target: Target) -> Schedule:
    return _SCHEDULERS[type(tuned.settings)](tuned, target)
