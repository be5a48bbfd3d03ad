"""The job of `hetdb plan`: simulate a power curve, and draw the planning maps."""

from collections.abc import Callable, Sequence
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

import pandas as pd

from hetdb.analyses.subpopulations import planning_maps as maps
from hetdb.analyses.subpopulations.power_analysis import Populations, compute_power_curve
from hetdb.keywords import PathLike
from hetdb.progress import log, track_progress
from hetdb.stats.subpopulations import SelectionRule

if TYPE_CHECKING:
    from matplotlib.figure import Figure

type MapFunctions = tuple[Callable[[], pd.DataFrame], Callable[[pd.DataFrame], Figure]]


def plan_sample_size(
    population_parameters: tuple[Sequence[float], Sequence[float], Sequence[float]],
    power: float,
    rule: SelectionRule,
    repeats: int,
    max_cells: int,
    seed: int,
    maps_directory: PathLike | None,
) -> pd.DataFrame:
    """Return the power curve for (means, SDs, proportions); if all are empty, only draw maps."""
    output_directory = None if maps_directory is None else Path(maps_directory)
    if output_directory and not any(map(len, population_parameters)):
        _write_maps(output_directory, _build_paper_maps(maps.PAPER_ENDPOINTS, seed))
        return pd.DataFrame()
    populations = Populations.from_parameters(*population_parameters)
    curve = compute_power_curve(populations, power, rule, repeats, max_cells, seed)
    if output_directory:
        from hetdb.display.plots.planning import draw_power_curve

        pairs = {"populations": populations} if len(populations.means) == 2 else {}
        power_map: MapFunctions = (lambda: curve, partial(draw_power_curve, power=power))
        _write_maps(output_directory, {"power": power_map} | _build_paper_maps(pairs, seed))
    return curve


def _build_paper_maps(pairs: dict[str, Populations], seed: int) -> dict[str, MapFunctions]:
    from hetdb.display.plots import planning as plots

    return {
        **{
            name: (
                partial(maps.simulate_proportion_map, pair, seed=seed),
                partial(plots.draw_proportion_maps, title=f"{name}: {pair}"),
            )
            for name, pair in pairs.items()
        },
        "separation": (
            partial(maps.simulate_separation_map, seed=seed),
            plots.draw_separation_maps,
        ),
        "sample_size": (
            partial(maps.simulate_sample_size_map, seed=seed),
            plots.draw_sample_size_maps,
        ),
    }


def _write_maps(output_directory: Path, maps_by_name: dict[str, MapFunctions]) -> None:
    from hetdb.display.plots.style import save_figure, use_plot_style

    output_directory.mkdir(parents=True, exist_ok=True)
    with track_progress("simulating maps", len(maps_by_name)) as advance, use_plot_style():
        for name, (simulate, draw) in maps_by_name.items():
            grid = simulate()
            grid.to_csv(output_directory / f"plan_{name}.csv", index=False)
            save_figure(draw(grid), output_directory / f"plan_{name}.png", "png")
            advance(1)
    log.info(f"wrote {', '.join(maps_by_name)} to {output_directory}, as plan_NAME.png and .csv")
