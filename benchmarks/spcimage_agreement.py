"""Compares hetdb's fit of the Skala lab's T-cell decays with SPCImage's.

`python -m benchmarks.spcimage_agreement DIRECTORY` takes the test data's `metabolic` directory.
SPCImage's τₘ is under 100 ps in pixels of scattered light, so those pixels are excluded.
"""

import sys
from pathlib import Path

import numpy as np

from hetdb.images.sdt import DecayOptions, fit_sdt
from hetdb.images.spcimage import read_spcimage

RESPONSE_FILES = ("example_data/irf_40xW_02_dec2017_IRF.asc", "irf.csv", None)


def main(data_directory: Path) -> None:
    spcimage_planes = read_spcimage(data_directory / "decays-tcells/Tcells-002-Ch2-").planes
    comparison_mask = spcimage_planes["tm"] > 100
    fits = {"SPCImage": spcimage_planes}
    options = DecayOptions(laser_mhz=80, estimate_response=True)
    for name in RESPONSE_FILES:
        response = data_directory / "decays-beads" / name if name else None
        decays = data_directory / "decays-tcells/Tcells-002.sdt"
        label = f"hetdb, `{response.name}`" if response else "hetdb, estimated response"
        fits[label] = fit_sdt(decays, options, response, cell_mask=comparison_mask).planes
    print(f"Medians of {comparison_mask.sum():,} pixels.\n")
    print("| fit | α₁ (%) | τ₁ (ps) | τ₂ (ps) | τₘ (ps) | τₘ against SPCImage | correlation |")
    print("|---" * 7 + "|")
    for label, planes in fits.items():
        valid_mask = comparison_mask & np.isfinite(planes["tm"])
        pair = planes["tm"][valid_mask], spcimage_planes["tm"][valid_mask]
        medians = [
            f"{np.median(planes[name][valid_mask]):,.0f}" for name in ("a1", "t1", "t2", "tm")
        ]
        agreement = f"{np.median(pair[0] / pair[1]) - 1:+.0%} | {np.corrcoef(*pair)[0, 1]:.2f}"
        print(f"| {label} | {' | '.join(medians)} | {agreement} |")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
