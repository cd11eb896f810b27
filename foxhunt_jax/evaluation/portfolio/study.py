"""A portfolio's analysis as the user gets it: saved to a folder, or shown in a notebook."""

import numpy as np

from foxhunt_jax.evaluation.portfolio.analysis import PortfolioAnalysis
from foxhunt_jax.evaluation.study import Reported, hash_of_orders
from foxhunt_jax.storage import files


class PortfolioStudy(PortfolioAnalysis, Reported):
    """The evaluation of a portfolio: its statistics, the verdict on whether it has an edge, and the HTML report.

    It has all that a `Study` has, and also `positions`, `by_class` and `by_instrument`. `save` writes
    `positions.parquet` beside the other files. Each result is computed when it is first read.
    """

    def _further_files(self) -> dict[str, files.Writer]:
        return {"positions.parquet": lambda draft: self.positions.to_parquet(draft, index=False)}

    def _page(self) -> str:
        from foxhunt_jax.evaluation.portfolio.page import render  # plotly takes half a second to import

        return render(self)

    def _hash_of_strategy(self) -> str:
        book = self.segments[0].book
        return hash_of_orders(book.panel.time, book.requests.T.astype(np.int64), self.config.experience)
