"""Telling a round piece of metal, such as an infusion port, from a mass in a raw image."""

import cv2
import numpy as np

from algorithms.findings import Finding
from algorithms.mammogram import InputKind
from algorithms.preprocess.region import Region

RAYS = 24
SAMPLE_MM, EDGE_SAMPLES = 0.25, 6
METAL_STEP = 1.3
"""Log attenuation within 1.5 mm. A ball of tumour 5 cm across, in fat, gives about 0.7."""


def is_metal(breast: Region, finding: Finding) -> bool:
    """Only raw pixels measure attenuation, so nothing counts as metal in other images."""
    return breast.kind is InputKind.RAW and edge_step(breast, finding) > METAL_STEP


def edge_step(breast: Region, finding: Finding) -> float:
    """The sharpest fall in density that three in four rays from the finding's centre meet."""
    mm = np.array([breast.column_mm, breast.row_mm])
    size_mm = np.ptp(breast.from_stored(finding.box), axis=0) * mm
    radii = np.arange(0, size_mm.max() + 3, SAMPLE_MM)
    angles = np.arange(RAYS) * 2 * np.pi / RAYS
    rays = np.column_stack([np.cos(angles), np.sin(angles)]) / mm
    places = breast.from_stored(finding.center) + rays[:, None] * radii[:, None] - 0.5
    profiles = cv2.remap(
        breast.density,
        places.astype(np.float32),
        None,
        cv2.INTER_LINEAR,
        None,
        cv2.BORDER_REPLICATE,
    )
    falls = profiles[:, :-EDGE_SAMPLES] - profiles[:, EDGE_SAMPLES:]
    return float(np.quantile(falls.max(axis=1), 0.25))
