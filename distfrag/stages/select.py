"""Step T3: search window positions for a shortlist, then select each family by Eq. 4."""

import numpy as np

from distfrag.errors import InputError, listed
from distfrag.fragments.families import Quota
from distfrag.fragments.thresholds import DISTINCTIVE
from distfrag.stages.context import Context
from distfrag.stages.threshold import stored_table
from distfrag.training.recipes import recipe_for
from distfrag.training.selection import Selector, select


def run(context: Context) -> None:
    """Write the `fragments` group: each class's distinctive fragments, then the compact ones."""
    data, settings, recipe = context.data, context.settings, recipe_for(context.settings)
    training = data.training
    quota = Quota.of(settings, len(training.classes), len(training.index), training.framing.search)
    selector = Selector(data, stored_table(context), quota, settings, recipe.matching.signed)
    (selected,) = select(context.scheduler.map, [selector])

    lacking = training.classes
    if selected is not None:
        sources = data.columns[selected.source]
        owners = training.labels[sources[selected.family == DISTINCTIVE]]
        lacking = np.delete(lacking, owners) if recipe.own_fragments_only else lacking[:0]
    if selected is None or len(lacking):
        raise InputError(
            listed(
                "No candidate tells these classes from the rest, so none could be recognised. "
                "Use more --candidates, or check that their images are not blank:",
                [repr(name) for name in lacking.tolist()],
            )
        )
    context.store.create("fragments")
    context.store.write("fragments", selected.columns() | {"source": training.index[sources]})
