"""Cuts a convolution into bands of rows, and shares of its filters and channels."""

from aclnn.backends.cpu.panels.fetching import WISHES_BYTES
from aclnn.backends.cpu.panels.tiles import TILE_ROWS
from aclnn.backends.cpu.schedule import Params, Schedule, Stage, ceil_div, split
from aclnn.backends.cpu.target import Target
from aclnn.backends.cpu.threads import usable_cores
from aclnn.backends.cpu.tuned.convolution.depthwise import schedule_depthwise
from aclnn.backends.cpu.tuned.convolution.images import ImageForm
from aclnn.backends.cpu.tuned.convolution.offer import Kind
from aclnn.backends.cpu.tuned.convolution.planes import CHANNEL, SPARE_TERMS, Numbers, Style
from aclnn.backends.cpu.tuned.convolution.weights import SPARE_FILTERS, TOTAL_BYTES, WeightForm
from aclnn.backends.cpu.tuned.lines import pitch_for
from aclnn.backends.cpu.tuned.operands import layout_of
from aclnn.ir.kernels import TunedPass

_FEWEST_PLACES, _MOST_PLACES = 384, 2048  # in a band
_NEAR_BYTES, _FAR_BYTES = 256 << 10, 12 << 20
_SPILL = 16  # floats, for a last vector
_MANY_CHANNELS, _FEW_TAPS, _SHORT_ROW, _LONG_ROW = 12, 9, 32, 1024
_LEAST_TASK = 1 << 19  # multiply-adds
_COST_OF_COPYING = 8  # an element, in multiply-adds


def schedule_convolution(tuned: TunedPass, target: Target) -> Schedule:
    (kind, down, across), (layout, nest) = tuned.settings, layout_of(tuned)
    batches, groups, channels = tuned.operands[0].shape[: CHANNEL + 1]
    filters = tuned.operands[1 if kind is Kind.OF_WEIGHT else -1].shape[CHANNEL]
    is_awkward = across.long <= (_LONG_ROW if down.taps * across.taps > _FEW_TAPS else _SHORT_ROW // across.stride)
    if kind is Kind.FORWARD and channels == filters == 1 and groups >= _MANY_CHANNELS and is_awkward:
        return schedule_depthwise(tuned, target)
    taps, phases, rows = down.taps * across.taps, down.stride * across.stride, (batches - 1) * down.period + down.count
    planes, lines = (1, phases) if kind is Kind.TRANSPOSED else (phases, 1)  # for each channel, and for each filter
    each_place = channels * filters * taps + _COST_OF_COPYING * (channels * planes + filters * lines)
    most_tasks = max(1, groups * rows * across.period * each_place // _LEAST_TASK)
    wanted = ceil_div(
        min(most_tasks, usable_cores() * (1 if kind is Kind.OF_WEIGHT else 2)), groups
    )  # tasks for each group

    if kind is Kind.OF_WEIGHT:  # the bands decide the order of its sums, so they depend on nothing but the shape
        band = _even(rows, _MOST_PLACES // min(filters, 2) // across.period)
        filter_share = _even(filters, min(32, ceil_div(filters, ceil_div(wanted, channels))), 4)
        fitting = _NEAR_BYTES // (filter_share * taps * TOTAL_BYTES + planes * band * across.period * 4)
        channel_share = _even(channels, min(fitting, ceil_div(channels, wanted)))
        points = ceil_div(channels, channel_share)
        rest = (filter_share + SPARE_FILTERS) * (channel_share * taps + SPARE_TERMS) * TOTAL_BYTES
    else:
        places = min(_NEAR_BYTES // (4 * (channels * planes + filters * lines)), rows * across.period // wanted)
        band = _even(rows, min(max(places, _FEWEST_PLACES), _MOST_PLACES) // across.period)
        points, fitting = ceil_div(rows, band), _NEAR_BYTES // (4 * lines * band * across.period)
        filter_share = _even(filters, min(fitting, ceil_div(filters, ceil_div(wanted, points))), TILE_ROWS)
        channel_share, rest = channels, (phases + 1) * 8

    plane = pitch_for((band + down.lead + down.trail) * across.period + across.lead + across.trail + _SPILL)
    line, table = pitch_for(band * across.period + _SPILL), ceil_div(channel_share * taps + 1, 8) * 64
    rooms = channel_share * planes * plane, filter_share * lines * line
    is_far = int(groups * rows * across.period * (channels * planes + filters * lines) * 4 > _FAR_BYTES)
    numbers = Numbers(
        batches, channels, filters, channel_share, filter_share, rows, band, plane, line, table, *rooms, is_far
    )
    points *= groups * ceil_div(filters, filter_share)
    chunk, tasks = split(points, min(points, most_tasks, 32 * usable_cores()), grain=1)
    params = Params(nest, points, chunk, tuned.scalars, sizes=(*down, *across, *numbers))
    pace = 1 if across.stride == 1 else 2 if across.stride == 2 else None
    style = Style(kind, layout, len(nest), pace, bool(filters == 1))
    form = WeightForm(style) if kind is Kind.OF_WEIGHT else ImageForm(style)
    room = WISHES_BYTES + 2 * table + sum(rooms) + ceil_div(rest, 64) * 64
    return Schedule(form, (Stage("convolution", params, tasks),), room, is_scratch_private=True)


def _even(whole: int, most: int, grain: int = 1) -> int:
    """The size of about equal parts."""
    return min(whole, ceil_div(whole, ceil_div(whole, max(1, most)) * grain) * grain)
