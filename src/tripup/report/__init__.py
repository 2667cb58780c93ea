"""The reports that people and CI read. They are made from stored histories and verdicts, and nothing else."""
