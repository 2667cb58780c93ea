"""What people and CI read. Reads stored histories and verdicts, nothing else."""
