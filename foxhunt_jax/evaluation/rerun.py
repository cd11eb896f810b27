from foxhunt_jax.evaluation.lanes import breaches_of as breaches_of  # TEMP
