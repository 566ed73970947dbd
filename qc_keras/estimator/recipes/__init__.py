"""The estimator's two recipes."""

from qc_keras.estimator.recipes.base import Recipe
from qc_keras.estimator.recipes.default import DefaultRecipe
from qc_keras.estimator.recipes.paper import PaperRecipe

RECIPES: dict[str, type[Recipe]] = {"default": DefaultRecipe, "paper": PaperRecipe}
