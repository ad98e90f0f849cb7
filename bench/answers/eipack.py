"""eiPack's multinomial-Dirichlet model (Lau, Moore and Kellermann), from Debian's r-cran-eipack."""

import subprocess
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd

# 20,000 draws, of which the second half is kept.
SCRIPT = """
library(eiPack)
set.seed(1)
groups <- read.csv("groups.csv"); classes <- read.csv("classes.csv")
columns <- function(side) paste0("cbind(", paste(names(side), collapse = ","), ")")
formula <- as.formula(paste(columns(classes), "~", columns(groups)))
used <- system.time(
  fit <- ei.MD.bayes(formula, data = cbind(groups, classes), sample = 1000, thin = 10, burnin = 10000, ret.beta = "d")
)
write.csv(as.matrix(fit$draws$Cell.counts), "draws.csv", row.names = FALSE)
cat(used[["user.self"]] + used[["sys.self"]])
"""


def draw_tables(groups: pd.DataFrame, classes: pd.DataFrame) -> tuple[np.ndarray, float]:
    """Return draws of the table, of shape (n_draws, n_groups, n_classes), and the sampler's CPU seconds."""
    with tempfile.TemporaryDirectory() as folder:
        groups.to_csv(Path(folder, "groups.csv"), index=False)
        classes.to_csv(Path(folder, "classes.csv"), index=False)
        run = subprocess.run(["Rscript", "-e", SCRIPT], cwd=folder, stdout=subprocess.PIPE, text=True, check=True)
        draws = pd.read_csv(Path(folder, "draws.csv")).to_numpy()
    return draws.reshape(-1, classes.shape[1], groups.shape[1]).swapaxes(1, 2), float(run.stdout.split()[-1])
