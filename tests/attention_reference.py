"""Attention for inference in PyTorch, one sequence at a time, from the arguments of any of its operators."""

import math
from collections import defaultdict
from itertools import pairwise

import torch

from aclnn.ops.registry import find_operator

_OTHER_NAMES = {"dequantScale1": "deqScale1", "dequantScale2": "deqScale2", "blocktable": "blockTable"}


def short_name(param):
    return _OTHER_NAMES.get(param.name, param.name.removesuffix("Optional"))


def reference(name):
    def results(*arguments):
        params = find_operator(name).inputs
        given = defaultdict(lambda: None, {short_name(p): x for p, x in zip(params, arguments, strict=True)})
        if name.startswith("Incre"):
            given["actualSeqLengths"], given["actualSeqLengthsKv"] = None, given["actualSeqLengths"]
        if name.startswith("Prompt"):
            given["key"], given["value"] = [given["key"]], [given["value"]]
        out, lse = _Attention(given, name.startswith("Prompt")).results()
        return (out, lse if given["softmaxLseFlag"] else None) if name.startswith("Fused") else out

    return results


def _as_bnsd(x, layout, heads):
    if x.dtype is torch.int32:
        x = torch.stack([(x << 28 - 4 * place) >> 28 for place in range(8)], -1).flatten(-2)
    x = x.unflatten(-1, (heads, x.shape[-1] // heads)) if "H" in layout else x
    x = x if "B" in layout else x[None]
    return (x if layout in ("BNSD", "NSD", "NTD") else x.transpose(1, 2)).double()


def _from_bnsd(x, layout):
    letters = layout.replace("T", "S").replace("H", "ND").lower()
    x = torch.einsum(f"bnsd->{letters}", x)  # sums over a single batch
    return x.flatten(-2) if "H" in layout else x


def _number(x):
    return (x.int().view(torch.float32) if x.dtype is torch.int64 else x).item()


def _each(lengths, batch, otherwise):
    return lengths[batch % len(lengths)] if lengths else otherwise


class _Attention:
    def __init__(self, given, is_prompt):
        self.given, names = given, given["inputLayout"].split("_")
        self.layout, self.out_layout = names[0], names[-1]
        self.heads = given["numHeads"]
        self.key_heads = given["numKeyValueHeads"] or self.heads
        self.query = _as_bnsd(given["query"], self.layout, self.heads)
        self.is_packed = "T" in self.layout or (self.layout == "SH" and given["actualSeqLengths"])
        is_plain = given["queryRope"] is None and not (is_prompt or self.is_packed)
        self.is_single = self.query.shape[2] == 1 and is_plain
        self.is_micro = given["queryQuantMode"] == 6

    def results(self):
        given, query = self.given, self.query
        batches = len(given["actualSeqLengths"]) if self.is_packed else len(query)
        out, lse = None, torch.full((*query.shape[:3], 1), math.inf, dtype=torch.float64)
        for b in range(batches):
            rows = self._places(b, "actualSeqLengths", "queryPaddingSize", query.shape[2])
            rows = range(1) if self.is_single else rows
            where = 0 if self.is_packed else b, slice(None), slice(rows.start, rows.stop)
            result, lse[where] = self._sequence(b, where, rows)
            out = torch.zeros(*query.shape[:3], result.shape[-1], dtype=torch.float64) if out is None else out
            out[where] = result
        out = torch.zeros_like(query) if out is None else out
        return _from_bnsd(out, self.out_layout), _from_bnsd(lse, "TND" if "T" in self.layout else "BNSD")

    def _places(self, b, name, padding, room):
        lengths = self.given["actualSeqLengths" if self.layout == "SH" else name]
        if self.is_packed:
            ends = [sum(lengths[: i + 1]) for i in range(len(lengths))] if self.layout == "SH" else lengths
            return range(*list(pairwise([0, *ends]))[b])
        length = _each(lengths, b, room)
        end = length if self.given[padding] is None else room - int(self.given[padding])
        return range(end - length, end)

    def _keys(self, b, members):
        """By head and token; and their places in a mask."""
        table = self.given["blockTable"]
        if table is None:
            rows = [row for x in members for row in _as_bnsd(x, self.layout, self.key_heads)]
            own = rows[0 if self.is_packed else b]
            places = self._places(b, "actualSeqLengthsKv", "kvPaddingSize", own.shape[1])
            return own[:, places.start : places.stop], range(len(places)) if self.is_packed else places
        (cache,) = members
        cache = cache.transpose(2, 3).flatten(3) if cache.dim() == 5 else cache
        keys = self._paged(b, _as_bnsd(cache, "BSH" if cache.dim() == 3 else "BNSD", self.key_heads))
        return keys, range(keys.shape[1])

    def _paged(self, b, cache):
        length, size = _each(self.given["actualSeqLengthsKv"], b, 0), self.given["blockSize"]
        pages = self.given["blockTable"][b, : -(-length // size)].long()
        return cache[pages].transpose(0, 1).flatten(1, 2)[:, :length]

    def _decoded(self, b, side):
        given, number = self.given, int(side == "value")
        x, places = self._keys(b, given[side])
        if given[f"{side}SharedPrefix"] is not None:
            prefix = _as_bnsd(given[f"{side}SharedPrefix"], self.layout, self.key_heads)[0]
            x = torch.cat([prefix[:, : _each(given["actualSharedPrefixLen"], 0, None)], x], 1)
            places = range(x.shape[1])
        scale, offset, mode = (given[f"{side}Antiquant{part}"] for part in ("Scale", "Offset", "Mode"))
        if scale is None and given["antiquantScale"] is not None:
            scale, offset, mode = given["antiquantScale"][number], given["antiquantOffset"], given["antiquantMode"]
            offset = None if offset is None else offset[number]
        if scale is None:
            return x, places
        if self.is_micro:
            return x * self._micro(b, scale, side, x.shape[1]), places
        mode = 5 if mode == 3 and given["dequantScaleQuery"] is not None else mode or 0

        def spread(s):
            heads, tokens = self.key_heads, slice(places.start, places.stop)
            if mode in (0, 2):
                return s.reshape(1 if s.numel() == 1 else heads, 1, -1)
            if mode in (4, 5):
                return self._paged(b, s.reshape(len(s), -1, s.shape[-1], 1))
            if mode == 6:
                return s[0, b, :, tokens].repeat_interleave(32, -1)
            return s[b, :, tokens, None] if mode == 3 else s.reshape(-1, s.shape[-1])[b, tokens, None]

        return (x + (0 if offset is None else spread(offset))) * spread(scale), places

    def _micro(self, b, scale, side, length):
        if self.given["blockTable"] is None:
            ends = [0, *self.given["actualSeqLengthsKv"]]
            if side == "key":
                return scale[ends[b] : ends[b + 1]].flatten(2).repeat_interleave(32, -1).transpose(0, 1)
            first = sum(math.ceil((end - start) / 64) for start, end in pairwise(ends[: b + 1]))
            return torch.einsum("tndp->ntpd", scale[first:]).flatten(1, 2).repeat_interleave(32, 1)[:, :length]
        if side == "key":
            scale = torch.einsum("bnsdtp->bnstdp", scale).flatten(2, 3) if scale.dim() == 6 else scale
            return self._paged(b, scale.flatten(3).repeat_interleave(32, -1))
        scale = torch.einsum("bndsep->bnsdep", scale).flatten(3, 4) if scale.dim() == 6 else scale
        return self._paged(b, scale.transpose(3, 4).flatten(2, 3).repeat_interleave(32, 2))

    def _query_scale(self):
        scale = self.given["dequantScaleQuery"]
        if scale is None:
            return torch.full_like(
                self.query, 1 if self.given["deqScale1"] is None else _number(self.given["deqScale1"])
            )
        if self.is_micro:
            scale = scale.transpose(0, 1).flatten(1, 2) if scale.dim() == 5 else scale
            return _as_bnsd(scale.flatten(2).repeat_interleave(32, -1), "TND", self.heads)
        return _as_bnsd(scale[..., None], self.layout.replace("H", "ND"), self.heads)

    def _sequence(self, b, where, rows):
        given, group = self.given, self.heads // self.key_heads
        (keys, columns), (values, _) = self._decoded(b, "key"), self._decoded(b, "value")
        keys, values, scale = (
            keys.repeat_interleave(group, 0),
            values.repeat_interleave(group, 0),
            self._query_scale()[where],
        )
        scores = (self.query[where] * scale) @ keys.mT
        if given["queryRope"] is not None:
            rotary = _as_bnsd(given["queryRope"], self.layout, self.heads)[where]
            rotary = rotary if given["dequantScaleQuery"] is None else rotary * scale * given["keyAntiquantScale"]
            scores += rotary @ self._keys(b, [given["keyRope"]])[0].repeat_interleave(group, 0).mT
        scores = self._hidden(b, scores * given["scaleValue"], range(len(rows)) if self.is_packed else rows, columns)
        if given["learnableSink"] is not None:
            scores = torch.cat([scores, given["learnableSink"][:, None, None].expand(-1, len(rows), 1)], -1)
        is_blind = (scores == -math.inf).all(-1, keepdim=True)
        weights = self._narrowed(scores).masked_fill(is_blind, 0)[..., : len(columns)]
        if values.isfinite().all():
            result = weights @ values
        else:
            result = (weights[..., None] * values[:, None]).masked_fill(weights[..., None] == 0, 0).sum(-2)
        if given["quantScale2"] is not None:
            factor, offset = (given[name] for name in ("quantScale2", "quantOffset2"))
            shape = (1, 1, 1) if factor.numel() == 1 else (self.heads, 1, -1)
            result = result * factor.reshape(shape) + (0 if offset is None else offset.reshape(shape))
            result = result.round().clamp(-128, 127)
        return result, scores.logsumexp(-1, keepdim=True).masked_fill(is_blind, math.inf)

    def _narrowed(self, scores):
        given, weights = self.given, scores.softmax(-1)
        is_integer, factor = given["query"].dtype is torch.int8, given["quantScale1"]
        if not (is_integer or self.is_micro or factor is not None) or not scores.numel():
            return weights
        factor = (127 if is_integer else 1) if factor is None else _number(factor)
        highest = weights.amax(-1, keepdim=True)
        codes = weights / highest * factor
        codes = codes.round().clamp(max=127) if is_integer else codes.to(torch.float8_e4m3fn).double()
        return codes * highest * (1 / factor if given["deqScale2"] is None else _number(given["deqScale2"]))

    def _hidden(self, b, scores, rows, columns):
        given, mask, shift, sparse = (
            self.given,
            self.given["attenMask"],
            self.given["pseShift"],
            self.given["sparseMode"] or 0,
        )
        part = slice(rows.start, rows.stop), slice(columns.start, columns.stop)
        if shift is not None:
            scores = scores + shift[b % len(shift)].expand(-1, max(rows.stop, shift.shape[2]), -1)[:, part[0], part[1]]
        if mask is None:
            return scores
        if sparse == 9:
            lengths = [end - start for start, end in pairwise([0, *given["actualSeqLengths"]])] if self.is_packed else 0
            tree = mask.split([n * n for n in lengths])[b].view(len(rows), len(rows)) if lengths else mask[b]
            tree = torch.nn.functional.pad(tree[: len(rows), : len(rows)] != 0, (len(columns) - len(rows), 0))
            return scores.masked_fill(tree, -math.inf)
        if sparse < 2:
            masks = mask.reshape(-1, 1 if self.is_single else mask.shape[-2], mask.shape[-1])
            own, lowest = masks[b % len(masks)][part], torch.finfo(torch.float32).min
            hidden = -math.inf if (given["innerPrecise"] or 0) >= 2 else lowest
            scores = scores - 10000 * own if mask.is_floating_point() else scores.masked_fill(own != 0, hidden)
        is_padded = given["kvPaddingSize"] is not None or given["queryPaddingSize"] is not None
        if sparse == 1 or self.is_single or (sparse == 0 and is_padded):
            return scores
        ahead = torch.arange(len(columns)) - torch.arange(len(rows))[:, None]
        ahead -= len(columns) - len(rows) if sparse >= 3 else 0
        is_outside = ahead > 0 if sparse in (2, 3) else (ahead > given["nextTokens"]) | (ahead < -given["preTokens"])
        return scores.masked_fill(is_outside, -math.inf)
