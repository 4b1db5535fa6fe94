"""Refusing what is not an ordinary breast, since no detector has been tested on it.

Everything is measured on the coarse grid. Each limit lies beyond the most extreme of the real
mammograms that were tried, since refusing a breast costs more than analysing a photograph.
"""

from dataclasses import dataclass

import cv2
import numpy as np

from algorithms.mammogram import Image, InputKind, Mask, UnusableImageError
from algorithms.preprocess.coarse import Coarse
from algorithms.preprocess.filters import blurred
from algorithms.preprocess.morphology import depth, largest, outline, raggedness

_WHITE_DETAIL = 0.085
"""The detail that white noise gives, as a share of `Coarse.noise`."""


@dataclass(frozen=True)
class Appearance:
    """The measures that tell a breast from other things.

    Attributes:
        texture: Structure of a few millimetres, over what the pixel noise would give alone.
        noise: The pixel noise, in the unit of `Coarse.signal`.
        relief: The range of the smoothed signal, in the same unit.
        edges: The strongest detail over the usual detail. Tissue has few sharp edges.
        stripes: The mean slope along one axis over that along the other, whichever is more.
        air: The share of the field that is outside the region and darker than it.
        box_fill: The share of its tightest rectangle that the region takes.
        ragged: The length of its outline over that of its convex hull.
        reach: How far it stands out from its straight side, in lengths of that side.
        hollow: The share of it that is much darker than what lies to both sides.
        lungs: The smaller of two such hollows that flank a bright middle.
        implant: Whether it holds a large, smooth, rounded body with a steep edge.
    """

    texture: float
    noise: float
    relief: float
    edges: float
    stripes: float
    air: float
    box_fill: float
    ragged: float
    reach: float
    hollow: float
    lungs: float
    implant: bool


def check_plausible(coarse: Coarse, region: Mask) -> None:
    """Raise `UnusableImageError`, saying what the image looks like, unless that is a breast."""
    look = measure(coarse, region)
    if look.implant:
        raise UnusableImageError("the breast seems to hold an implant, which is not analysed")
    if likeness := _likeness(look, raw=coarse.kind is InputKind.RAW):
        raise UnusableImageError(f"no breast was found: the image looks like {likeness}")


def _likeness(look: Appearance, *, raw: bool) -> str | None:
    featureless, fills_field = look.texture < 2, look.air < 0.15
    if featureless and look.noise > 0.05:
        return "noise"
    if look.box_fill > 0.94 and look.air > 0.3:
        return "a block phantom or a test pattern"
    if featureless and (look.box_fill > 0.9 or look.relief < (0.35 if raw else 0.06)):
        return "a flat field, a uniform phantom or a test pattern"
    if fills_field and look.lungs > 0.075:
        return "a chest radiograph"
    if look.ragged > 1.7 and look.air > 0.3:
        return "a hand, or another thing with a ragged outline"
    # Sharp edges alone prove nothing: a port or a scar marker has them too.
    if (look.edges > 12 and look.ragged > 1.3) or look.box_fill < 0.45:
        return "a photograph or a test pattern"
    if fills_field and (look.edges > 14 or look.hollow > (0.16 if look.edges > 7 else 0.33)):
        return "a photograph, a test pattern or another part of the body"
    if fills_field and (look.texture > 60 or look.stripes > 6):
        return "a test pattern or a drawing"
    if look.reach > 2:
        return "a limb, a specimen or another thing that has no chest wall"
    return None


def measure(coarse: Coarse, region: Mask) -> Appearance:
    x, y, width, height = cv2.boundingRect(region.view(np.uint8))
    window = np.s_[y : y + height, x : x + width]
    mask = np.ascontiguousarray(region[window])
    inward = depth(np.pad(mask, 1))[1:-1, 1:-1]
    inner = inward >= min(8, 0.5 * inward.max())
    smooth = blurred(coarse.signal[window], (1, 1))
    detail = np.abs(smooth - blurred(smooth, (1.7, 1.7)))
    usual, strongest = np.percentile(detail[inner], [50, 99])
    noise = float(np.median(coarse.noise[window][inner]))
    low, high = np.percentile(smooth[inward >= 3], [2, 98]).tolist()
    contour = outline(mask)
    slopes = [np.abs(np.diff(smooth, axis=axis)).mean() for axis in (0, 1)]
    hollow, lungs = _hollows(np.where(mask, smooth, low), mask, high - low)
    return Appearance(
        texture=float(usual / (_WHITE_DETAIL * max(noise, 0.001))),
        noise=noise,
        relief=high - low,
        edges=float(strongest / (usual + 1e-6)),
        stripes=float(max(slopes) / (min(slopes) + 1e-9)),
        air=float(np.mean(~region & (coarse.signal < low - 0.02))),
        box_fill=float(cv2.contourArea(contour) / np.prod(cv2.minAreaRect(contour)[1])),
        ragged=raggedness(mask),
        reach=_reach(mask),
        hollow=hollow,
        lungs=lungs,
        implant=_has_implant(smooth, detail, inner, mask, raw=coarse.kind is InputKind.RAW),
    )


def _reach(mask: Mask) -> float:
    """Infinite where no side is straight."""
    sides = [(lines[:5].any(0), len(lines)) for lines in (mask, mask[::-1], mask.T, mask.T[::-1])]
    return min((far / side.sum() for side, far in sides if side.mean() > 0.5), default=np.inf)


def _hollows(smooth: Image, mask: Mask, relief: float) -> tuple[float, float]:
    broad, area = blurred(np.ascontiguousarray(smooth[::3, ::3]), (2, 2)), mask.sum() / 9
    shares, pairs = [], []
    for lines in (broad, broad.T):
        rims = np.minimum(np.maximum.accumulate(lines), np.maximum.accumulate(lines[::-1])[::-1])
        counts = np.count_nonzero(rims - lines > 0.25 * relief, axis=1) / area
        shares.append(counts.sum())
        first, middle, last = np.split(counts, [len(counts) * 9 // 20, len(counts) * 11 // 20 + 1])
        pairs.append(min(first.sum(), last.sum()) * (middle.min() < 0.3 * counts.max()))
    return float(max(shares)), float(max(pairs))


def _has_implant(smooth: Image, detail: Image, inner: Mask, mask: Mask, *, raw: bool) -> bool:
    usual, top = np.percentile(smooth[inner], [15, 97])
    bright = largest(mask & (smooth > (usual + top) / 2))
    share = bright.sum() / mask.sum()
    if share < 0.2:
        return False
    hull = cv2.convexHull(outline(bright))
    area = cv2.contourArea(hull)
    # Glands are not convex, and the pectoral muscle is a triangle.
    if bright.sum() < 0.93 * area or area > 0.84 * cv2.minEnclosingTriangle(hull.astype("f4"))[0]:
        return False
    inward, outward = depth(bright), depth(~bright)
    core, edge = inner & (inward > 5), inner & (inward > 2) & (inward < 5)
    around = inner & (outward > 3) & (outward < 8)
    if min(core.sum(), edge.sum(), around.sum()) < 50:
        return False
    step = np.percentile(smooth[edge], 25) - np.percentile(smooth[around], 75)
    smoothness = step / (np.median(detail[core]) + 1e-4)
    needed = 0.48 if raw else 0.12 if smoothness > 125 else 0.24
    if share > 0.47:  # It could be the whole breast within its rim, which is steep as well.
        needed = 0.75 if raw else 0.35
    return bool(step > needed and smoothness > 25)
