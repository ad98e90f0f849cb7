"""Bags of the rows that lie nearest to each centre of population."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.spatial import KDTree

from llpfast.bags.bags import Bags
from llpfast.bags.checks import as_numbers
from llpfast.bags.keys import as_series, examples
from llpfast.bags.order import index_of
from llpfast.core.threads import resolve_threads

EARTH_RADIUS_KM = 6371.0088
COLUMN_NAMES = {
    "latitude": ("latitude", "lat", "intptlat"),
    "longitude": ("longitude", "lon", "lng", "long", "intptlong", "intptlon"),
}


def nearest_centers(latitudes: Any, longitudes: Any, centers: pd.DataFrame, max_km: float = 50) -> np.ndarray:
    """Return the position in `centers` of each point's nearest centre on the sphere, or -1 if it has none.

    The parameters are those of `place_bags`.
    """
    from sklearn.utils import check_scalar

    check_scalar(max_km, "max_km", Real, min_val=0, include_boundaries="neither")
    points = _unit_vectors(latitudes, longitudes)
    sites = _unit_vectors(_column(centers, "latitude"), _column(centers, "longitude"))
    unplaced = np.isnan(sites).any(axis=1)
    if unplaced.any():
        raise ValueError(f"The centres {examples(centers.index[unplaced])} have no coordinates. Drop them.")
    known = ~np.isnan(points).any(axis=1)
    # The straight chord between two points ranks them as the arc does.
    chord = 2 * np.sin(max_km / EARTH_RADIUS_KM / 2) if max_km < np.pi * EARTH_RADIUS_KM else np.inf
    workers = resolve_threads(work=20 * len(points))
    distances, nearest = KDTree(sites).query(points[known], distance_upper_bound=chord, workers=workers)
    positions = np.full(len(points), -1)
    positions[known] = np.where(np.isfinite(distances), nearest, -1)
    return positions


def place_bags(
    latitudes: Any,
    longitudes: Any,
    centers: pd.DataFrame,
    proportions: Any,
    *,
    max_km: float = 50,
    source: str = "places",
    **options: Any,
) -> Bags:
    """Put each row in the bag of its nearest centre of population (Ardehaly and Culotta, section 4.1).

    Parameters
    ----------
    latitudes, longitudes : sequences of shape (n_rows,)
        In degrees. A row with a missing coordinate is in no bag.
    centers : DataFrame
        Indexed by key, with columns latitude and longitude (or lat and lon). List every place, even those
        without proportions, or their rows go to a neighbour.
    max_km : float
        A row farther than this from every centre, such as one abroad, is in no bag.
    proportions, source, **options
        As for `Bags.from_pairs`; `min_size` is one of the options.

    References
    ----------
    Ardehaly and Culotta, "Learning from noisy label proportions for classifying online social data", 2017.

    Examples
    --------
    >>> import pandas as pd
    >>> from llpfast.bags import place_bags
    >>> centers = pd.DataFrame({"latitude": [39.97, 30.31], "longitude": [-82.99, -97.76]}, index=["OH", "TX"])
    >>> place_bags([40.0, 39.9, 30.2], [-83.0, -83.1, -97.7], centers, {"OH": 0.3, "TX": 0.2}).sizes.tolist()
    [2, 1]
    """
    positions = nearest_centers(latitudes, longitudes, centers, max_km)
    if (positions < 0).all():
        raise ValueError(
            f"None of the {len(positions):,} points is within {max_km:g} km of a centre. Check that "
            "latitude comes first and that longitudes west of Greenwich are negative, or raise `max_km`."
        )
    # Far rows get a key of their own, so that the report counts them apart from those without coordinates.
    codes, keys = pd.Index([*centers.index, f"over {max_km:g} km from any centre"], dtype=object).factorize()
    located = pd.notna(np.asarray(latitudes)) & pd.notna(np.asarray(longitudes))
    places = pd.Categorical.from_codes(np.where(located, codes[positions], -1), keys)
    options.setdefault("row_index", index_of(latitudes))
    return Bags.from_groups(places, proportions, source=source, **options)


def _column(centers: pd.DataFrame, name: str) -> pd.Series:
    if not isinstance(centers, pd.DataFrame):
        raise TypeError(f"centers must be a pandas DataFrame indexed by key, not {type(centers).__name__}.")
    for column in centers.columns:
        if str(column).strip().lower() in COLUMN_NAMES[name]:
            return centers[column]
    raise ValueError(f"centers needs a column named {name}; it has {centers.columns.tolist()}.")


def _unit_vectors(latitudes: Any, longitudes: Any) -> np.ndarray:
    north, east = _radians(latitudes, "latitudes", 90), _radians(longitudes, "longitudes", 360)
    if len(north) != len(east):
        raise ValueError(f"Got {len(north)} latitudes and {len(east)} longitudes: give one of each per row.")
    return np.column_stack([np.cos(north) * np.cos(east), np.cos(north) * np.sin(east), np.sin(north)])


def _radians(values: Any, name: str, limit: int) -> np.ndarray:
    degrees = as_numbers(as_series(values, name), name)
    outside = degrees[np.abs(degrees) > limit]
    if len(outside):
        raise ValueError(
            f"{name} must be degrees from -{limit} to {limit}, got {examples(outside)}. "
            "Check that latitude and longitude are not swapped."
        )
    return np.radians(degrees)
