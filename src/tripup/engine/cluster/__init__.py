"""`--executor ray`: runs baselines on this machine, and trials on the nodes of a Ray cluster."""
