"""Data with known answers: a simulated population, and Ardehaly and Culotta's synthetic bags and noise."""

from llpfast.datasets.noise import add_noise, inject_neutral
from llpfast.datasets.population import Population, simulate_population
from llpfast.datasets.synthetic import chi2_bags, paper_bags, random_bags

__all__ = [
    "Population",
    "add_noise",
    "chi2_bags",
    "inject_neutral",
    "paper_bags",
    "random_bags",
    "simulate_population",
]
