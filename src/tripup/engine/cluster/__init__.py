"""`--executor ray`: baselines run here, and trials on a cluster's nodes."""
